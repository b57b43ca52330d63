"""Tells which tool call started which subagent. No tool records that in a way that we store."""

from typing import NamedTuple

from crystal_mcp.store.db import Connection, rows
from crystal_mcp.store.encoding import span, unpack
from crystal_mcp.text.trimming import squeezed

SHORTEST_ID = 6
"""A shorter one could be part of any word."""


class _Subagent(NamedTuple):
    uid: str
    started: int | None
    brief: str

    @property
    def own_id(self) -> str:
        """As its parent's tool names it."""
        return self.uid.rpartition(":")[2].removeprefix("agent-")


def by_call(db: Connection, session: int) -> dict[int, str]:
    """The id of a subagent for the position of each call that names it or gave it its brief."""
    subagents = _subagents(db, session)
    if not subagents:
        return {}
    select = """SELECT position, role, call, at, body FROM messages
        WHERE id BETWEEN ? AND ? AND action = 'agent' AND hidden IS NOT 'replaced'"""
    messages = rows(db, select, *span(session))
    results = {call: body for _, role, call, _, body in messages if role == "tool_result" and call}
    found: dict[int, str] = {}
    for position, role, call, at, body in messages:
        if role != "tool_call":
            continue
        asked, answered = squeezed(unpack(body)), unpack(results.get(call, ""))
        named = [
            each
            for each in subagents
            if len(each.own_id) >= SHORTEST_ID and each.own_id in asked + answered
        ]
        taken = set(found.values())
        briefed = [each for each in subagents if each.brief in asked and each.uid not in taken]
        if named or briefed:
            # One brief can be given twice, and the subagent then starts right after its call.
            nearest = min(named or briefed, key=lambda each: abs((each.started or 0) - (at or 0)))
            found[position] = nearest.uid
    return found


def _subagents(db: Connection, session: int) -> list[_Subagent]:
    select = """SELECT other.uid, other.first_at, other.opening FROM sessions own
        JOIN sessions other USING (conversation_id)
        WHERE own.id = ? AND other.id != own.id AND other.parent_uid IS NOT NULL
            AND other.opening > '' ORDER BY other.first_at, other.uid"""
    return [_Subagent(uid, at, squeezed(brief)) for uid, at, brief in rows(db, select, session)]
