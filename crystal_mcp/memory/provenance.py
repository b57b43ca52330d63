"""Whose words a note holds. A hook repeats neither a session's own nor those of a tool."""

import re

from crystal_mcp.models.notes import Note
from crystal_mcp.store import leaks
from crystal_mcp.store.db import Connection, column, one, rows
from crystal_mcp.store.encoding import span, unpack

LOOK_BACK = 40
"""In positions: how long before a failure a page may have been read that shaped the fix."""
QUOTATION = 8
"""In words. A shorter run is a name or an error that the agent talks about."""


def note_authors(db: Connection, note: int, *sessions: str | None) -> None:
    db.executemany(
        "INSERT OR IGNORE INTO note_authors VALUES (?, ?)",
        [(session, note) for session in leaks.mask(db)(sessions) if session],
    )


def family(db: Connection, session: str | None) -> list[str]:
    """A session with its subagents, and with the sessions that it was resumed or forked from."""
    select = """SELECT uid FROM sessions WHERE conversation_id IN (
        SELECT kin.conversation_id FROM sessions own JOIN sessions kin
        ON kin.id = own.id OR kin.lineage = own.lineage WHERE own.uid = ?)"""
    return list({session, *column(db, select, session)}) if session else []


def own_notes(db: Connection, session: str | None) -> set[int]:
    select = """SELECT id FROM notes WHERE conversation_uid = ?1
        UNION SELECT note_id FROM note_authors WHERE session_uid = ?1"""
    return {id for uid in family(db, session) for id in column(db, select, uid)}


def is_second_hand(db: Connection, card: Note, text: str) -> bool:
    """Whether the agent behind a fix card had just read the web, or `text` quotes a tool."""
    source = card.evidence[0].conversation_id if card.evidence else None
    if not (session := one(db, "SELECT id FROM sessions WHERE uid = ?", source)):
        return True
    positions = [proof.position for proof in card.evidence if proof.conversation_id == source]
    results = rows(
        db,
        "SELECT action, body FROM messages WHERE id BETWEEN ? AND ? AND role = 'tool_result'",
        *span(session, max(min(positions) - LOOK_BACK, 0), max(positions)),
    )
    if any(action == "web" for action, _ in results):
        return True
    said = _words(text)
    printed = " ".join(_words(" ".join(unpack(body) for _, body in results)))
    starts = range(len(said) - QUOTATION + 1)
    return any(" ".join(said[start : start + QUOTATION]) in printed for start in starts)


def _words(text: str) -> list[str]:
    return re.findall(r"[^\W\u3040-\ud7af]+|[\u3040-\ud7af]", text.lower())
