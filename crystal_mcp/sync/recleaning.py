"""Takes out of the server's entries what an earlier version should not have sent."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from typing import Any

from msgspec import json

from crystal_mcp import redact
from crystal_mcp.notes.content import map_text
from crystal_mcp.store import leaks
from crystal_mcp.sync.entries import Arrival

KIND = "cleaned text"
"""In the outbox, once the store has taken its own text through new rules."""


def redacted(arrivals: Sequence[Arrival], me: str) -> Iterator[Arrival]:
    """The entries that hold a secret and are this user's to change, without the secret."""
    for arrival in arrivals:
        entry = arrival.entry
        if entry.kind in ("note", "relation", "conversation") and me in (
            arrival.author,
            entry.owner,
        ):
            with suppress(ValueError, RecursionError):  # not JSON, which every pull rejects
                body = _redacted_json(entry.body, entry.kind)
                evidence = entry.evidence and _redacted_json(entry.evidence, entry.kind)
                if (body, evidence) != (entry.body, entry.evidence):
                    yield arrival._replace(entry=entry._replace(body=body, evidence=evidence))


def without_unshared_past(history: Sequence[tuple[int, Arrival]], me: str) -> list[Arrival]:
    """A note's entries, in their order, without the text that was edited out before it was shared.

    `history` gives each entry's commit. The first release sent all of a note's revisions in one,
    so no teammate has built on any but the last. The others are given its content. The result is
    empty if that changes nothing.
    """
    arrivals = [arrival for _, arrival in history]
    try:
        bodies = [json.decode(arrival.entry.body, type=dict[str, Any]) for arrival in arrivals]
    except (ValueError, RecursionError):
        return []
    clocks = [body.get("clock") for body in bodies]
    past: list[int] = []
    while clocks.count(len(past) + 1) == 1:  # two with one clock have both built on the one before
        index = clocks.index(len(past) + 1)
        commit, arrival = history[index]
        if commit != history[0][0] or arrival.author != me or "lineage" in bodies[index]:
            break
        past.append(index)
    if not past:
        return []
    shared = bodies[past[-1]].get("content")
    outdated = [index for index in past if bodies[index].get("content") != shared]
    for index in outdated:
        body = json.encode(bodies[index] | {"content": shared}).decode()
        arrivals[index] = arrivals[index]._replace(entry=arrivals[index].entry._replace(body=body))
    return arrivals if outdated else []


def _redacted_json(encoded: str, kind: str) -> str:
    def change(text: str, field: str) -> str:
        new = text if field in leaks.IDS else redact.redact(text)
        if new == text or kind == "conversation":
            return new
        # Only with this marker may an owner change a teammate's edit, and does a teammate's
        # machine replace a revision that it has already.
        return redact.MARKER.sub(leaks.MARKER.encode(), new.encode()).decode()

    old = json.decode(encoded)
    new = map_text(old, change)
    return encoded if new == old else json.encode(new).decode()
