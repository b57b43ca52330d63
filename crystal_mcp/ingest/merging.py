"""Finds the stored session that an excerpt belongs to, and keeps what points into it true."""

from collections.abc import Sequence
from dataclasses import replace
from zlib import crc32

from crystal_mcp.notes import reading, writing
from crystal_mcp.sources.base import NAMESAKE_MARK, Session
from crystal_mcp.store.db import Connection, column, one, rows
from crystal_mcp.store.encoding import span
from crystal_mcp.store.messages import Merge
from crystal_mcp.store.rows import Row


def tell_from_namesake(
    db: Connection, session: Session, project_key: str, path: str, opening: Sequence[Row]
) -> None:
    """Change the ids in `session` if another project has an unrelated session with the same id.

    A script can give every run one id. `opening` is empty unless the transcript starts here.
    """
    suffix = f"{NAMESAKE_MARK}{crc32((session.cwd or '').encode()):08x}"
    if session.parent_id and _is_known(db, session.parent_id + suffix):
        session.parent_id += suffix
    if _is_known(db, session.id + suffix) or _is_taken(db, session, project_key, path, opening):
        session.id += suffix


def follow_moves(db: Connection, uid: str, merge: Merge, old_length: int) -> None:
    """After messages were put between stored ones, as when a newer parser finds more."""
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


def _is_taken(
    db: Connection, session: Session, project_key: str, path: str, opening: Sequence[Row]
) -> bool:
    """A copy of a session shares a message with it, or at least the words of its first prompt."""
    elsewhere = """SELECT id FROM sessions
        WHERE uid = ? AND cwd != ? AND project_key != ? AND file_path != ? AND message_count"""
    prompt = next((row.digest for row in opening if row.role == "user"), None)
    other = prompt and one(db, elsewhere, session.id, session.cwd, project_key, path)
    if not other:
        return False
    incoming = {(row.key, row.digest) for row in opening}
    stored = rows(db, "SELECT key, digest FROM messages WHERE id BETWEEN ? AND ?", *span(other))
    return not any(digest == prompt or (key, digest) in incoming for key, digest in stored)
