"""The terminal agent's `store.db`: blobs named by their hash, and a root that lists them."""

from collections.abc import Iterator
from pathlib import Path

import apsw

from crystal_mcp.sources.base import Session
from crystal_mcp.sources.editors.chats import Chat, turns_of
from crystal_mcp.sources.editors.cursor.calls import AGENT_STORE, DAMAGED_STORE
from crystal_mcp.sources.editors.cursor.dialogue import Dialogue
from crystal_mcp.sources.editors.profile import path_of
from crystal_mcp.sources.reading import database
from crystal_mcp.sources.reading.records import DAMAGED, side_file
from crystal_mcp.text import times
from crystal_mcp.text.values import Record, dig, loaded, mapping, string

NAME = "store.db"
UNREADABLE = "encrypted or damaged message"

_UNNAMED = "New Agent"
_VARINT, _DELIMITED = 0, 2
_FIXED_WIDTHS = {1: 8, 5: 4}
_MESSAGE_FIELD = 1


def is_one(path: Path) -> bool:
    if not database.is_database(path):
        return False
    with database.reading(path) as db:
        return _has_tables(db)


def read(id: str, path: Path) -> Chat:
    beside = mapping(side_file(path.with_name("meta.json")))
    session = Session(id, cwd=path_of(beside.get("cwd")))
    dialogue = Dialogue(session)
    with database.reading(path) as db:
        try:
            meta = _meta(db)
            title = string(beside.get("title")) or string(meta.get("name"))
            dialogue.thread.retitle(None if title == _UNNAMED else title)
            session.parent_id = string(dig(meta, "subagentInfo", "parentAgentId")) or None
            dialogue.at = started = times.recorded(
                meta.get("createdAt") or beside.get("createdAtMs")
            )
            for blob in _message_ids(_blob(db, string(meta.get("latestRootBlobId"))) or b""):
                message = loaded(_blob(db, blob))
                if isinstance(message, dict):
                    dialogue.take(message.get("role"), message.get("content"))
                else:
                    dialogue.skipped[UNREADABLE] += 1
        except _Damaged:
            dialogue.skipped[DAMAGED] += 1
            started = None
    turns = turns_of(dialogue.thread, dialogue.skipped)
    if len(turns) > 1 and dialogue.at == started:  # only the start and the end are on record
        ended = times.recorded(beside.get("updatedAtMs")) or int(path.stat().st_mtime * 1000)
        for message in turns[-1].messages:
            message.at = ended
    damaged = dialogue.skipped.keys() & {UNREADABLE, DAMAGED}
    form = DAMAGED_STORE if damaged else AGENT_STORE
    return Chat(path, session, turns, dialogue.skipped, form, len(turns))


class _Damaged(Exception):
    """The way to the messages is broken from here on."""


def _has_tables(db: apsw.Connection) -> bool:
    return database.has_table(db, "meta") and database.has_table(db, "blobs")


def _meta(db: apsw.Connection) -> Record:
    select = "SELECT unhex(value) FROM meta WHERE key = '0'"
    if not _has_tables(db) or not (rows := database.rows(db, select)):
        return {}  # just created
    meta = loaded(rows[0][0])
    if not isinstance(meta, dict):
        raise _Damaged
    return meta


def _blob(db: apsw.Connection, id: str) -> bytes | None:
    select = "SELECT CAST(data AS BLOB) FROM blobs WHERE id = ?"
    return db.execute(select, (id,)).get if id else None


def _message_ids(root: bytes) -> Iterator[str]:
    """Reads just enough protobuf to pick out one repeated field."""
    at = 0
    while at < len(root):
        tag, at = _varint(root, at)
        field, wire_type = divmod(tag, 8)
        if wire_type == _VARINT:
            _, at = _varint(root, at)
        elif wire_type == _DELIMITED:
            length, start = _varint(root, at)
            at = start + length
            if field == _MESSAGE_FIELD:
                yield root[start:at].hex()
        elif wire_type in _FIXED_WIDTHS:
            at += _FIXED_WIDTHS[wire_type]
        else:
            raise _Damaged


def _varint(data: bytes, at: int) -> tuple[int, int]:
    value = 0
    for count, byte in enumerate(data[at : at + 10]):
        value |= (byte & 0x7F) << 7 * count
        if byte < 0x80:
            return value, at + count + 1
    raise _Damaged
