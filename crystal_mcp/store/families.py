"""Works out which conversation each session belongs to, and which call started a subagent.

A session that another repeats whole (a resume or a fork) is shown as that other one, and
becomes a conversation again if it grows. A subagent belongs with its parent. The result
depends on what is stored, not on the order in which it came.
"""

from typing import NamedTuple

from crystal_mcp.store.db import Connection, column, one, rows
from crystal_mcp.store.encoding import span, unpack
from crystal_mcp.text.trimming import squeezed

SHORTEST_ID = 6
"""A shorter one could be part of any word."""


def link(db: Connection, id: int) -> None:
    """Bring a session that changed, and all that depend on it, up to date."""
    source, lineage = one(db, "SELECT source, lineage FROM sessions WHERE id = ?", id)
    related = "SELECT id FROM sessions WHERE lineage = ? AND source = ? ORDER BY first_at, uid"
    copies = column(db, related, lineage, source)
    if len(copies) > 1:
        _mark_repeats(db, copies)
    else:
        db.execute("UPDATE sessions SET repeated_in = NULL WHERE id = ?", (id,))
    pending, done = copies or [id], set()
    while pending:
        session = pending.pop()
        if session not in done:
            done.add(session)
            assign = "UPDATE sessions SET conversation_id = ? WHERE id = ?"
            db.execute(assign, (_conversation_of(db, session), session))
            children = """SELECT child.id FROM sessions child
                JOIN sessions parent ON child.parent_uid = parent.uid WHERE parent.id = ?"""
            pending += column(db, children, session)


def _mark_repeats(db: Connection, copies: list[int]) -> None:
    # Tool results are left out: a copy may lack the side file that held one.
    spoken = """SELECT digest FROM messages WHERE id BETWEEN ? AND ?
        AND hidden IS NULL AND role IN ('user', 'assistant', 'tool_call') ORDER BY id"""
    trails = {id: column(db, spoken, *span(id)) for id in copies}
    longest_first = sorted(copies, key=lambda id: -len(trails[id]))
    for id, trail in trails.items():
        whole = next(other for other in longest_first if trails[other][: len(trail)] == trail)
        mark = "UPDATE sessions SET repeated_in = nullif(?, id) WHERE id = ?"
        db.execute(mark, (whole, id))


def _conversation_of(db: Connection, id: int) -> int | None:
    above = """SELECT coalesce(session.repeated_in, parent.id), session.prose_count
        FROM sessions session LEFT JOIN sessions parent ON parent.uid = session.parent_uid
        WHERE session.id = ?"""
    chain: list[tuple[int, int]] = []
    upper: int | None = id
    while upper is not None and all(upper != seen for seen, _ in chain):
        current = upper
        [(upper, prose)] = rows(db, above, current)
        chain.append((current, prose))
    return next((session for session, prose in reversed(chain) if prose), None)


class _Subagent(NamedTuple):
    uid: str
    started: int | None
    brief: str

    @property
    def own_id(self) -> str:
        """As its parent's tool names it."""
        return self.uid.rpartition(":")[2].removeprefix("agent-")


def subagents_by_call(db: Connection, session: int) -> dict[int, str]:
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
