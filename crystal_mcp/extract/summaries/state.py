"""Which conversations have a note, which need one, and saving the outcome."""

from crystal_mcp.extract.summaries.material import Material
from crystal_mcp.models.notes import Content
from crystal_mcp.notes import writing
from crystal_mcp.store import leaks
from crystal_mcp.store.db import Connection, column, one
from crystal_mcp.text import times

AUTOMATIC_DAYS = 7
"""Automatic summaries start with this week's work. The backlog waits for `summarize --all`."""

BEHIND = "Its note has yet to be refreshed."

# What became of the sessions that a fork repeats holds for the fork, until it is tried itself.
_CONVERSATIONS = """SELECT c.id FROM shown_sessions c CROSS JOIN documents d ON d.id = c.id
    LEFT JOIN summaries m ON m.session_id = (
        SELECT session_id FROM sessions JOIN summaries ON session_id = id
        WHERE conversation_id = c.id AND c.id IN (id, repeated_in)
        ORDER BY repeated_in IS NOT NULL LIMIT 1)
    LEFT JOIN notes n ON n.id = m.note_id
    WHERE c.conversation_id = c.id AND m.status IS NOT 'forgotten' AND n.retired IS NOT 1 AND ({})
    AND NOT EXISTS (SELECT 1 FROM jobs WHERE target = c.id AND kind != 'relate'
        AND status IN ('queued', 'processing'))
    ORDER BY c.last_at DESC"""
_GROWN = "m.covers IS NOT d.length"


def unfinished(db: Connection) -> list[int]:
    due = f"{_GROWN} OR m.status IN ('error', 'cancelled') OR m.reason = ?"
    return column(db, _CONVERSATIONS.format(due), BEHIND)


def failed(db: Connection) -> list[int]:
    if not one(db, "SELECT 1 FROM summaries WHERE status = 'error' LIMIT 1"):
        return []  # as is usual, and the home page asks every second or two
    return column(db, _CONVERSATIONS.format("m.status = 'error'"))


def is_filtered(db: Connection, session: int) -> bool:
    select = "SELECT status IN ('filtered', 'forgotten') FROM summaries WHERE session_id = ?"
    return bool(one(db, select, session))


def gone_quiet(db: Connection, quiet_minutes: float, *, new_too: bool) -> list[int]:
    """The conversations whose notes are behind, and that nobody has added to for a while."""
    now = times.now()
    due = f"""{_GROWN} AND c.updated_at NOT BETWEEN ? AND ?
        AND (m.note_id OR m.status = 'filtered' OR ? AND c.last_at > ?)"""
    due += " AND c.file_path IS NOT ''"  # a synced copy is summarized where its transcript is
    recent = now - AUTOMATIC_DAYS * times.DAY
    # A change dated in the future was made under a wrong clock, and is no reason to wait.
    lately = now - quiet_minutes * 60_000 + 1, now
    return column(db, _CONVERSATIONS.format(due), *lately, new_too, recent)


def note_of(db: Connection, session: int) -> int | None:
    """The note of a session, or of any copy of it."""
    select = """SELECT note_id FROM sessions own JOIN sessions copy USING (conversation_id)
        JOIN summaries ON session_id = copy.id
        WHERE own.id = ?1 AND note_id AND ifnull(own.repeated_in, ?1) IN (copy.id, copy.repeated_in)
        ORDER BY copy.repeated_in IS NOT NULL LIMIT 1"""
    id: int | None = one(db, select, session)
    return id


def save(db: Connection, material: Material, content: Content) -> int:
    """One note for each conversation, however often this runs."""
    note = note_of(db, material.session)
    if note:
        writing.refresh(db, note, content, material.origin)
        db.execute("DELETE FROM summaries WHERE note_id = ?", (note,))
    else:
        note = writing.create(db, content, material.origin)
    mark(db, material.session, "summarized", None, material.length, note)
    return note


def mark(
    db: Connection,
    session: int,
    status: str,
    reason: str | None,
    covers: int | None = None,
    note: int | None = None,
) -> None:
    """Unless `covers` says otherwise, it is not tried again by itself until it grows."""
    db.execute(
        """INSERT INTO summaries SELECT id, ?2, ?3, ?4, ifnull(?5, length)
        FROM sessions JOIN documents USING (id) WHERE id = ?1
        ON CONFLICT DO UPDATE SET status = ?2, reason = ?3, note_id = ifnull(?4, note_id),
            covers = excluded.covers""",
        (session, status, leaks.mask(db)(reason), note, covers),
    )


def set_aside(db: Connection, session: int) -> None:
    """It waits for the user to ask again."""
    if note_of(db, session):
        mark(db, session, "summarized", BEHIND)
    else:
        mark(db, session, "cancelled", None)


def reset_errors(db: Connection) -> int:
    sessions = failed(db)
    for session in sessions:
        set_aside(db, session)
    return len(sessions)
