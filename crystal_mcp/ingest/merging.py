"""Finds the stored session that an excerpt belongs to, and keeps what points into it true."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple
from zlib import crc32

from crystal_mcp.notes import reading, writing
from crystal_mcp.sources import source_named
from crystal_mcp.sources.base import NAMESAKE_MARK, Session
from crystal_mcp.store import documents, leaks, messages
from crystal_mcp.store.db import Connection, column, one, rows
from crystal_mcp.store.encoding import span
from crystal_mcp.store.messages import Merge
from crystal_mcp.store.rows import Row, masked, to_row, with_text

Identity = tuple[int, int]
"""A message's key and digest."""


class MixedSession(NamedTuple):
    """A stored session in which an earlier version mixed two unrelated sessions with one id."""

    session: int
    own: set[Identity]
    """What its own transcript holds."""


def rename_if_id_is_taken(
    db: Connection, session: Session, project_key: str, path: str, opening: Sequence[Row]
) -> None:
    """Change the ids in `session` if another project has an unrelated session with the same id.

    A script can give every run one id. `opening` is empty unless the transcript starts here.
    """
    suffix = _suffix(session)
    if session.parent_id and _is_known(db, session.parent_id + suffix):
        session.parent_id += suffix
    if _is_known(db, session.id + suffix) or _is_taken(db, session, project_key, path, opening):
        session.id += suffix


def rename_if_mixed(
    db: Connection, session: Session, project_key: str, path: str, opening: Sequence[Row]
) -> MixedSession | None:
    """Change the id in `session` if its messages were stored in an unrelated session.

    There they look like those of a copy, and only that session's transcript can tell otherwise.
    """
    other = _namesake(db, session, project_key, path)
    if not other or not _is_copy(opening, _identities(db, other)):
        return None
    own = _read_again(db, other, session.id)
    if not own or _is_copy(opening, own):
        return None
    session.id += _suffix(session)
    return MixedSession(other, own)


def take_out(db: Connection, mixture: MixedSession, moved: Sequence[Row]) -> None:
    """Takes the other session's messages out, or they would remain when that one is forgotten."""
    identities = {(row.key, row.digest) for row in moved} - mixture.own
    keys = {row.key for row in moved} - {key for key, _ in mixture.own}
    select = "SELECT id, key, digest FROM messages WHERE id BETWEEN ? AND ?"
    for id, key, digest in rows(db, select, *span(mixture.session)):
        if key in keys or (key, digest) in identities:
            emptied = with_text(messages.stored_row(db, id), "")._replace(files=None)
            messages.overwrite(db, id, emptied)
            db.execute("UPDATE messages SET hidden = 'replaced' WHERE id = ?", (id,))
    documents.mark_stale(db, mixture.session, 0, documents.length(db, mixture.session))
    documents.drop_centre(db, mixture.session)


def follow_moves(db: Connection, uid: str, merge: Merge, old_length: int) -> None:
    """Updates stored positions after messages were inserted, as when a newer parser finds more."""
    if not merge.replaced and min(merge.inserted_before, default=old_length) >= old_length:
        return
    for id in column(db, "SELECT id FROM notes WHERE instr(content, json_quote(?))", uid):
        content = reading.content(db, id)
        evidence = [
            replace(cited, position=merge.moved(cited.position))
            if cited.conversation_id == uid
            else cited
            for cited in content.evidence
        ]
        writing.revise(db, id, replace(content, evidence=evidence), "evidence moved")
    # Or the session would seem to have grown, and be sent to the model again.
    covers = one(db, "SELECT covers FROM summaries WHERE session_id = ?", merge.session)
    if covers:
        update = "UPDATE summaries SET covers = ? WHERE session_id = ?"
        db.execute(update, (merge.moved(covers - 1) + 1, merge.session))


def _is_known(db: Connection, uid: str) -> bool:
    known = """SELECT 1 FROM sessions WHERE uid = ?1
        UNION SELECT 1 FROM tombstones WHERE kind = 'conversation' AND uid = ?1"""
    return bool(one(db, known, uid))


def _suffix(session: Session) -> str:
    return f"{NAMESAKE_MARK}{crc32((session.cwd or '').encode()):08x}"


def _is_taken(
    db: Connection, session: Session, project_key: str, path: str, opening: Sequence[Row]
) -> bool:
    has_prompt = any(row.role == "user" for row in opening)
    other = _namesake(db, session, project_key, path) if has_prompt else None
    return other is not None and not _is_copy(opening, _identities(db, other))


def _namesake(db: Connection, session: Session, project_key: str, path: str) -> int | None:
    elsewhere = """SELECT id FROM sessions
        WHERE uid = ? AND cwd != ? AND project_key != ? AND file_path != ? AND message_count"""
    other: int | None = one(db, elsewhere, session.id, session.cwd, project_key, path)
    return other


def _is_copy(opening: Sequence[Row], original: set[Identity]) -> bool:
    """A copy of a session shares a message with it, or at least the words of its first prompt."""
    prompt = next((row.digest for row in opening if row.role == "user"), None)
    incoming = {(row.key, row.digest) for row in opening}
    return any(digest == prompt or (key, digest) in incoming for key, digest in original)


def _identities(db: Connection, session: int) -> set[Identity]:
    select = "SELECT key, digest FROM messages WHERE id BETWEEN ? AND ?"
    return set(rows(db, select, *span(session)))


def _read_again(db: Connection, session: int, uid: str) -> set[Identity]:
    """What a stored session's transcript holds. Nothing if that is gone."""
    name, path = one(db, "SELECT source, file_path FROM sessions WHERE id = ?", session)
    source, mask = source_named(name), leaks.mask(db)
    try:
        said = [
            masked(to_row(message), mask)
            for file in source.scan(path)
            for batch in source.parse(file.key, [Path(path)], None)
            for excerpt in batch.excerpts
            if excerpt.session.id == uid
            for message in excerpt.messages
        ]
    except OSError:
        return set()
    return {(row.key, row.digest) for row in said}
