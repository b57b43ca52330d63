"""Takes out of the server's entries the secrets that earlier redaction rules let through."""

from collections.abc import Iterator, Sequence
from contextlib import suppress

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
