"""The conversations and decisions behind a file."""

from dataclasses import dataclass

from crystal_mcp import conversations, times
from crystal_mcp.memory.whereabouts import Whereabouts
from crystal_mcp.notes import reading
from crystal_mcp.notes.models import Note
from crystal_mcp.search.filters import SAME_FILE
from crystal_mcp.store.db import Connection, named, one
from crystal_mcp.store.encoding import row_id, span


@dataclass(frozen=True)
class Touch:
    conversation_id: str
    """Or a subagent's id, if that is who touched the file."""
    position: int
    title: str
    action: str
    date: str | None
    prompt: str
    """What had last been asked."""
    resume: str | None


@dataclass(frozen=True)
class Why:
    path: str
    notes: list[Note]
    conversations: list[Touch]


def behind(db: Connection, path: str, where: Whereabouts, limit: int) -> Why:
    """Decisions first, then edits before mere reads, and each newest first."""
    filters = where.filters(file=(path := where.relative(path)))
    notes = reading.page(db, filters, None, None, False, 0, limit).items
    select = f"""SELECT c.id, s.id, s.uid, position, min(action) FROM touched_files
        JOIN sessions s ON s.id = document_id JOIN sessions c ON c.id = s.conversation_id
        WHERE {SAME_FILE} AND s.repeated_in IS NULL AND {where.filters().on_conversations()}
        GROUP BY c.id ORDER BY min(action), c.last_at DESC LIMIT :limit"""
    touches = [_touch(db, *row) for row in named(db, select, filters.values(limit=limit))]
    return Why(path, sorted(notes, key=lambda note: note.outcome_type != "decision"), touches)


def _touch(db: Connection, root: int, session: int, uid: str, position: int, action: str) -> Touch:
    conversation = conversations.by_id(db, root)
    asked = """SELECT substr(body, 1, 400) FROM messages WHERE id BETWEEN ? AND ?
        AND role IN ('user', 'context') AND hidden IS NULL ORDER BY id DESC LIMIT 1"""
    prompt = " ".join((one(db, asked, *span(session, 0, position)) or "").split())
    at = one(db, "SELECT at FROM messages WHERE id = ?", row_id(session, position))
    date = times.iso(at) or conversation.last_message_at
    return Touch(uid, position, conversation.slug, action, date, prompt, conversation.resume)
