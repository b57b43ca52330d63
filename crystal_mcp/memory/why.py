"""The conversations and decisions behind a file."""

from dataclasses import dataclass

from crystal_mcp.memory import matching
from crystal_mcp.memory.location import ProjectLocation
from crystal_mcp.models.notes import Note
from crystal_mcp.notes import reading
from crystal_mcp.store import conversations
from crystal_mcp.store.db import Connection, one
from crystal_mcp.store.encoding import row_id, span
from crystal_mcp.text import times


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


def behind(db: Connection, path: str, where: ProjectLocation, limit: int) -> Why:
    """Decisions first, then edits before mere reads, and each newest first."""
    path = where.relative(path)
    notes = [reading.get(db, id) for id in matching.notes_on(db, where, path)]
    notes.sort(key=lambda note: note.outcome_type != "decision")
    touches = [_touch(db, *touch) for touch in matching.touches(db, where, path)[:limit]]
    return Why(path, notes[:limit], touches)


def _touch(db: Connection, root: int, session: int, position: int, action: str) -> Touch:
    uid = one(db, "SELECT uid FROM sessions WHERE id = ?", session)
    conversation = conversations.by_id(db, root)
    asked = """SELECT substr(body, 1, 400) FROM messages WHERE id BETWEEN ? AND ?
        AND role IN ('user', 'context') AND tool IS NULL AND hidden IS NULL
        ORDER BY id DESC LIMIT 1"""
    prompt = " ".join((one(db, asked, *span(session, 0, position)) or "").split())
    at = one(db, "SELECT at FROM messages WHERE id = ?", row_id(session, position))
    date = times.iso(at) or conversation.last_message_at
    return Touch(uid, position, conversation.slug, action, date, prompt, conversation.resume)
