"""Finds the notes that are about an error, whatever paths, ports and ids it had this time."""

import re
from collections.abc import Collection, Iterable

from crystal_mcp.store.db import Connection, rows

SHORTEST_PART = 16


def lasting_words(signature: str) -> list[str]:
    return re.findall(r"\w+", re.sub(r"<\w+>", " ", signature))


def holds(whole: str, part: str) -> bool:
    """Whether one signature is, or has within it, another. `foo` is not within `foobar`."""
    return whole == part or (
        len(part) >= SHORTEST_PART
        and part in whole
        and bool(re.search(rf"(?<![\w.-]){re.escape(part)}(?![\w-]|\.\w)", whole, re.ASCII))
    )


def notes_about(
    db: Connection, signatures: Iterable[str], keys: Collection[str]
) -> dict[int, bool]:
    """Each current note, and whether its error is the very same or only holds or is held by it.

    Those of the project with these `keys` come first, so that no others can crowd them out.
    """
    select = """SELECT signature, current.id, current.project_key, current.scope
        FROM note_signatures CROSS JOIN shown_notes n ON n.id = note_id
        CROSS JOIN shown_notes current ON current.id = ifnull(n.superseded_by, n.id)
        WHERE (instr(signature, ?1) OR instr(?1, signature))
        AND NOT n.retired AND NOT current.retired"""
    found = sorted(
        (scope == "global" or key in keys, stored == asked, id)
        for asked in signatures
        for stored, id, key, scope in rows(db, select, asked)
        if holds(stored, asked) or holds(asked, stored)
    )
    notes: dict[int, bool] = {}
    for _, is_same, id in reversed(found):
        notes.setdefault(id, is_same)
    return notes
