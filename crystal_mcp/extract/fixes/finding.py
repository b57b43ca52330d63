"""Finds the fixes in a stored session: a command failed, something changed, and it passed."""

from crystal_mcp.extract.fixes.cards import AFTERWORD, LOOK_BACK, Fix, Surroundings, cards
from crystal_mcp.extract.fixes.episodes import LONGEST_EPISODE, Episode, Run, episodes
from crystal_mcp.store.db import Connection, one, rows
from crystal_mcp.store.encoding import LAST_POSITION, span, unpack
from crystal_mcp.text import shell
from crystal_mcp.text.diffs import Change, hunks

__all__ = ["AFTERWORD", "Change", "Fix", "find"]

_SHOWN = "FROM messages WHERE id BETWEEN ? AND ? AND hidden IS NULL"


def find(db: Connection, session_id: int, since: int = 0) -> list[Fix]:
    """The fixes whose passing result is at position `since` or later.

    The agent's account may come up to `AFTERWORD` positions after that result, so a caller
    that follows a growing session gets it by starting that much earlier.
    """
    any_result = f"SELECT 1 {_SHOWN} AND action = 'shell' AND role = 'tool_result' LIMIT 1"
    if not one(db, any_result, *span(session_id, since)):
        return []
    runs = _runs(db, session_id, max(since - LONGEST_EPISODE - LOOK_BACK, 0))
    return [
        fix
        for episode in episodes(runs, since)
        for fix in cards(episode, _surroundings(db, session_id, episode, runs))
    ]


def _runs(db: Connection, session_id: int, first: int) -> list[Run]:
    found = rows(
        db,
        "SELECT position, role, call, failed OR coalesce(exit_code, 0), body "
        f"{_SHOWN} AND action = 'shell' AND call IS NOT NULL",
        *span(session_id, first),
    )
    calls = {call: (at, body) for at, role, call, _, body in found if role == "tool_call"}
    return [
        Run(calls[call][0], at, shell.parse(unpack(calls[call][1])), bool(failed), body)
        for at, role, call, failed, body in found
        if role == "tool_result" and call in calls
    ]


def _surroundings(
    db: Connection, session_id: int, episode: Episode, runs: list[Run]
) -> Surroundings:
    start = episode.failures[0].position
    last = min(episode.success.position + AFTERWORD, LAST_POSITION)
    found = rows(
        db,
        f"SELECT position, role, call, failed, body {_SHOWN} "
        "AND (action = 'edit' OR role IN ('user', 'assistant') AND position > ?)",
        *span(session_id, max(start - LOOK_BACK, 0), last),
        start,
    )
    applied = {call for _, role, call, failed, _ in found if role == "tool_result" and not failed}
    return Surroundings(
        runs,
        edits=[
            (at, hunk)
            for at, role, call, _, body in found
            if role == "tool_call" and call in applied
            for hunk in hunks(unpack(body))
            if hunk.path
        ],
        replies=[(at, unpack(body)) for at, role, _, _, body in found if role == "assistant"],
        prompts=[at for at, role, *_ in found if role == "user"],
    )
