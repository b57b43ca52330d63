"""Lists the chats of the global database, each with a stamp, while reading little of it.

The file changes with any editor state, many times a minute, and may be 20 GB.
"""

from heapq import nlargest
from pathlib import Path
from typing import Any, NamedTuple, TypedDict
from zlib import crc32

import apsw
from msgspec import json

from crystal_mcp.sources.base import SourceFile
from crystal_mcp.sources.reading import database
from crystal_mcp.text.values import dig, listed, loaded, string

ACTIVE_CHATS = 20
"""How many recent chats are read after each write.

A reply can grow while its chat's row doesn't.
"""
LAST_BUBBLES = 5
USUAL_BUBBLE_BYTES = 8000

# Ranges, since LIKE would read the whole table. A length is known without reading the value.
_CHATS = """SELECT CAST(substr(key, 14) AS BLOB), rowid, octet_length(value) FROM cursorDiskKV
    WHERE key > 'composerData:' AND key < 'composerData;' AND octet_length(value)"""
_BUBBLES = """SELECT count(*), coalesce(max(rowid), 0) FROM cursorDiskKV
    WHERE key > 'bubbleId:' || ?1 || ':' AND key < 'bubbleId:' || ?1 || ';'"""
_LENGTH = "SELECT octet_length(value) FROM cursorDiskKV WHERE key = ?"


class _Lists(TypedDict, total=False):
    fullConversationHeadersOnly: Any
    subComposerIds: Any


_LISTS = json.Decoder(_Lists)


class _Entry(NamedTuple):
    file: SourceFile
    outline: tuple[int, int]
    """The row's id and length. A new message makes it longer."""
    newest_bubble: int
    attempts: list[str]


class Survey(NamedTuple):
    revision: str
    entries: dict[str, _Entry]
    parents: dict[str, str]
    """The chat that started each parallel attempt, which the attempt itself does not name."""

    @property
    def files(self) -> list[SourceFile]:
        return [entry.file for entry in self.entries.values()]


_latest: dict[Path, Survey] = {}


def of(path: Path) -> Survey:
    revision, last = database.revision(path), _latest.get(path)
    if not last or last.revision != revision:
        with database.reading(path) as db:
            entries = _entries(db, path, last.entries if last else {})
        parents = {attempt: id for id, entry in entries.items() for attempt in entry.attempts}
        _latest[path] = Survey(revision, entries, parents)
    return _latest[path]


def bubble_key(id: str, header: object) -> str:
    return f"bubbleId:{id}:{string(dig(header, 'bubbleId'))}"


def value(db: apsw.Connection, key: str) -> bytes | None:
    found: bytes | None = db.execute(
        "SELECT CAST(value AS BLOB) FROM cursorDiskKV WHERE key = ? LIMIT 1", (key,)
    ).get
    return found


def _entries(db: apsw.Connection, path: Path, known: dict[str, _Entry]) -> dict[str, _Entry]:
    if not database.has_table(db, "cursorDiskKV"):
        return {}
    active = set(nlargest(ACTIVE_CHATS, known, key=lambda id: known[id].newest_bubble))
    entries = {}
    for name, row, length in database.rows(db, _CHATS):
        id, outline = name.decode(errors="replace"), (row, length)
        at_rest = id in known and id not in active and known[id].outline == outline
        entries[id] = known[id] if at_rest else _examine(db, path, id, outline)
    return entries


def _examine(db: apsw.Connection, path: Path, id: str, outline: tuple[int, int]) -> _Entry:
    data = value(db, f"composerData:{id}") or b""
    composer = loaded(data, _LISTS)
    count, newest = db.execute(_BUBBLES, (id,)).get
    lengths = [
        db.execute(_LENGTH, (bubble_key(id, header),)).get
        for header in listed(dig(composer, "fullConversationHeadersOnly"))[-LAST_BUBBLES:]
    ]
    stamp = f"{crc32(data)}:{newest}:{lengths}"
    file = SourceFile(id, str(path), stamp, len(data) + count * USUAL_BUBBLE_BYTES)
    return _Entry(file, outline, newest, [*map(string, listed(dig(composer, "subComposerIds")))])
