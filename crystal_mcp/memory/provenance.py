"""Whose words a note holds. A hook repeats neither a session's own nor those of a tool."""

from crystal_mcp.models.notes import Note
from crystal_mcp.store import leaks, outside
from crystal_mcp.store.db import Connection, column, one
from crystal_mcp.store.encoding import span, unpack

LOOK_BACK = 40
"""In positions: how long after reading something an agent may still be quoting it."""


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


def own_notes(db: Connection, session: str | None, *, written_too: bool = True) -> set[int]:
    """The notes that were derived from a session, and those that it wrote back."""
    select = """SELECT id FROM notes WHERE conversation_uid = ?1
        UNION SELECT note_id FROM note_authors WHERE session_uid = ?1 AND ?2"""
    return {id for uid in family(db, session) for id in column(db, select, uid, written_too)}


def is_second_hand(db: Connection, card: Note, text: str) -> bool:
    """Whether `text` of a fix card quotes a tool, or its conversation is not here to tell."""
    source = card.evidence[0].conversation_id if card.evidence else None
    session = one(db, "SELECT id FROM sessions WHERE uid = ?", source)
    positions = [proof.position for proof in card.evidence if proof.conversation_id == source]
    return not session or quotes_a_tool(db, session, min(positions), max(positions), text)


def quotes_a_tool(db: Connection, session: int, first: int, last: int, text: str) -> bool:
    """Whether `text` repeats what a tool printed between two positions, or shortly before."""
    select = """SELECT body FROM messages WHERE id BETWEEN ? AND ?
        AND role = 'tool_result' AND action IS NOT 'agent' AND action IS NOT 'edit' """
    bodies = column(db, select, *span(session, max(first - LOOK_BACK, 0), last))
    return outside.quotes(text, map(unpack, bodies))
