"""Turns a ranking into what the user sees."""

from crystal_mcp import conversations, times
from crystal_mcp.models import Hit
from crystal_mcp.search import index
from crystal_mcp.search.query import Query
from crystal_mcp.search.rank import Match
from crystal_mcp.search.snippets import snippet
from crystal_mcp.store.db import Connection, one
from crystal_mcp.store.encoding import row_id


def describe(db: Connection, match: Match, query: Query) -> Hit:
    conversation = conversations.by_id(db, match.result)
    document = match.place.document
    position, text = snippet(index.read(db, match.place) or {0: ""}, query, match.literal)
    position = max(position, 0)  # a title comes before the first message
    said_at = one(db, "SELECT at FROM messages WHERE id = ?", row_id(document, position))
    subagent = "SELECT uid FROM sessions WHERE id = ? AND id != conversation_id"
    return Hit(
        kind="conversation",
        note_id=None,
        conversation_id=conversation.id,
        title=conversation.slug,
        project_name=conversation.project_name,
        score=round(match.score, 3),
        tags=[],
        via_relation=None,
        snippet=text,
        source=conversation.source,
        date=times.iso(said_at) or conversation.last_message_at,
        position=position,
        subagent_id=one(db, subagent, document),
        resume=conversation.resume,
    )
