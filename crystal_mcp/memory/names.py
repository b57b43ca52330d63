"""Finds the notes that mention a rare identifier. It takes no model, so a hook can always ask."""

import re
from collections.abc import Iterator

from crystal_mcp.memory.location import ProjectLocation
from crystal_mcp.notes.reading import CURRENT
from crystal_mcp.store.db import Connection, named, one
from crystal_mcp.text.terms import query_terms

MOST_NAMES = 10
SHORTEST = 10
MOST_NOTES = 3
MOST_PASSAGES = 50

_WORD = re.compile(rf"\w{{{SHORTEST},}}", re.ASCII)
# `TypeScript` is a product, and `InvalidCartTotal` a name.
_IDENTIFIER = re.compile(r"[A-Za-z]_[A-Za-z]|^[a-z]+[A-Z]|(?:[A-Z][a-z]+){3}")


def notes_naming(db: Connection, text: str, where: ProjectLocation) -> Iterator[tuple[int, str]]:
    """Each note of the project or global, with the name that it shares with `text`."""
    select = f"""SELECT n.id FROM note_index(:term)
        CROSS JOIN shown_notes n ON n.id = note_index.rowid
        WHERE {CURRENT} AND (n.scope = 'global' OR {where.filters().on_notes()})
        LIMIT {MOST_NOTES + 1}"""
    names = [word for word in dict.fromkeys(_WORD.findall(text)) if _IDENTIFIER.search(word)]
    for name in names[:MOST_NAMES]:
        term = query_terms(name)[-1]
        if 0 < (one(db, "SELECT doc FROM prose_terms WHERE term = ?", term) or 0) <= MOST_PASSAGES:
            found = named(db, select, where.filters().values(term=f'"{term}"'))
            if len(found) <= MOST_NOTES:
                yield from ((id, name) for (id,) in found)
