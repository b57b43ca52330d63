"""Finds the notes that are about an error, whatever paths, ports and ids it had this time."""

from collections.abc import Iterable

from crystal_mcp.memory.signatures import error_lines, is_specific, signature
from crystal_mcp.store.db import Connection, rows

MOST_SIGNATURES = 10
SHORTEST_PART = 16


def signatures_of(errors: Iterable[str]) -> list[str]:
    """Each text is one error, or a whole output with some errors in it."""
    lines = (
        line for text in errors for line in (error_lines(text) if "\n" in text.strip() else [text])
    )
    return list(dict.fromkeys(filter(is_specific, map(signature, lines))))[:MOST_SIGNATURES]


def note_signatures(db: Connection, note: int, errors: Iterable[str]) -> None:
    db.execute("DELETE FROM note_signatures WHERE note_id = ?", (note,))
    signatures = {found for error in errors for found in signatures_of([error])}
    db.executemany("INSERT INTO note_signatures VALUES (?, ?)", [(s, note) for s in signatures])


def notes_about(db: Connection, signatures: Iterable[str]) -> dict[int, bool]:
    """Each current note, and whether its error is the very same or only holds or is held by it."""
    select = """SELECT current.id, signature = ?1 FROM note_signatures
        CROSS JOIN notes n ON n.id = note_id
        CROSS JOIN notes current ON current.id = ifnull(n.superseded_by, n.id)
        WHERE (signature = ?1 OR min(length(signature), length(?1)) >= ?2
            AND (instr(signature, ?1) OR instr(?1, signature)))
        AND NOT n.retired AND NOT current.retired"""
    found = (row for asked in signatures for row in rows(db, select, asked, SHORTEST_PART))
    return {note: bool(exact) for note, exact in sorted(found, key=lambda row: row[1])}
