"""Which conversations have a note, which need one, and saving the outcome."""

from crystal_mcp import times
from crystal_mcp.notes import writing
from crystal_mcp.notes.models import Content
from crystal_mcp.store.db import Connection, column, one
from crystal_mcp.summaries.material import Material

AUTOMATIC_DAYS = 7
"""Automatic summaries start with this week's work. The backlog waits for `summarize --all`."""

_CONVERSATIONS = """SELECT c.id FROM sessions c CROSS JOIN documents d ON d.id = c.id
    LEFT JOIN summaries m ON m.session_id = c.id WHERE c.conversation_id = c.id AND ({})
    AND NOT EXISTS (SELECT 1 FROM jobs WHERE target = c.id AND kind != 'relate'
        AND status IN ('queued', 'processing'))
    ORDER BY c.last_at DESC"""
# A fork that repeats a summarized session is that conversation, grown.
_GROWN = """m.status IN ('summarized', 'filtered') AND m.covers != d.revision
    OR m.status IS NULL AND c.id IN (
        SELECT repeated_in FROM summaries JOIN sessions ON id = session_id WHERE note_id)"""


def unfinished(db: Connection) -> list[int]:
    return column(
        db,
        _CONVERSATIONS.format(
            f"m.status IS NULL OR m.status IN ('error', 'cancelled') OR {_GROWN}"
        ),
    )


def failed(db: Connection) -> list[int]:
    return column(db, _CONVERSATIONS.format("m.status = 'error'"))


def gone_quiet(db: Connection, quiet_minutes: float, *, new_too: bool) -> list[int]:
    """The conversations whose notes are behind, and that nobody has added to for a while."""
    now = times.now()
    due = f"c.updated_at <= ? AND ({_GROWN} OR ? AND m.status IS NULL AND c.last_at > ?)"
    due += " AND c.file_path IS NOT ''"  # a synced copy is summarized where its transcript is
    recent = now - AUTOMATIC_DAYS * times.DAY
    return column(db, _CONVERSATIONS.format(due), now - quiet_minutes * 60_000, new_too, recent)


def note_of(db: Connection, session: int) -> int | None:
    select = """SELECT note_id FROM sessions JOIN summaries ON session_id = id
        WHERE conversation_id = ?1 AND note_id AND ?1 IN (id, repeated_in)
        ORDER BY id != ?1 LIMIT 1"""
    id: int | None = one(db, select, session)
    return id


def save(db: Connection, material: Material, content: Content) -> int:
    """One note for each conversation, however often this runs."""
    if note := note_of(db, material.session):
        writing.refresh(db, note, content, material.origin)
        db.execute("DELETE FROM summaries WHERE note_id = ?", (note,))
    else:
        note = writing.create(db, content, material.origin)
    mark(db, material.session, "summarized", None, material.revision, note)
    return note


def mark(
    db: Connection,
    session: int,
    status: str,
    reason: str | None,
    covers: int | None = None,
    note: int | None = None,
) -> None:
    db.execute(
        """INSERT INTO summaries SELECT id, ?2, ?3, ?4, ?5 FROM sessions WHERE id = ?1
        ON CONFLICT DO UPDATE SET status = ?2, reason = ?3,
            note_id = ifnull(?4, note_id), covers = ifnull(?5, covers)""",
        (session, status, reason, note, covers),
    )


def reset_errors(db: Connection) -> int:
    db.execute("UPDATE summaries SET status = 'summarized' WHERE status = 'error' AND note_id")
    refreshes = db.changes()
    db.execute("DELETE FROM summaries WHERE status = 'error'")
    return refreshes + db.changes()
