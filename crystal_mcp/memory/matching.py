"""Finds what shares an error, a rare name or a file with a task. It takes no model and no NumPy."""

import re
from collections.abc import Collection, Iterable, Iterator

from crystal_mcp.memory.location import ProjectLocation
from crystal_mcp.notes.reading import CURRENT
from crystal_mcp.store.db import Connection, named, one, rows
from crystal_mcp.store.filters import SAME_FILE
from crystal_mcp.text.terms import query_terms
from crystal_mcp.text.wording import mentions

SHORTEST_PART = 16
"""Of an error that is to be found within another."""
MOST_NAMES, SHORTEST_NAME = 10, 10
MOST_NOTES, MOST_PASSAGES = 3, 50
"""A name that more of either have is not rare."""

# Search takes any path that ends alike. Here `README.md` must not find `docs/README.md`.
_TOUCHED = rf"""file_name = :name AND {SAME_FILE} AND length(:file) >= CASE
    WHEN instr(path, {{0}}.cwd) = 1 AND substr(path, length({{0}}.cwd) + 1, 1) IN ('/', '\')
        THEN length(path) - length({{0}}.cwd) - 1
    WHEN path GLOB '[a-zA-Z]*/*' AND path NOT GLOB '?:*' THEN length(path)
    ELSE 0 END"""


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


def notes_naming(db: Connection, text: str, where: ProjectLocation) -> Iterator[tuple[int, str]]:
    """Each note of the project or global, with the name that it shares with `text`."""
    select = f"""SELECT n.id FROM note_index(:term)
        CROSS JOIN shown_notes n ON n.id = note_index.rowid
        WHERE {CURRENT} AND (n.scope = 'global' OR {where.filters().on_notes()})
        LIMIT {MOST_NOTES + 1}"""
    names = [name for name in mentions.names(text) if len(name) >= SHORTEST_NAME]
    for name in names[:MOST_NAMES]:
        term = query_terms(name)[-1]
        if 0 < (one(db, "SELECT doc FROM prose_terms WHERE term = ?", term) or 0) <= MOST_PASSAGES:
            found = named(db, select, where.filters().values(term=f'"{term}"'))
            if len(found) <= MOST_NOTES:
                yield from ((id, name) for (id,) in found)


def notes_on(db: Connection, where: ProjectLocation, file: str) -> list[int]:
    """Newest first. A superseded note stands for its successor."""
    select = f"""SELECT current.id FROM touched_files
        CROSS JOIN notes n USING (document_id)
        CROSS JOIN shown_notes current ON current.id = ifnull(n.superseded_by, n.id)
        WHERE {where.filters().on_notes()} AND {_TOUCHED.format("n")}
        AND NOT n.retired AND NOT current.retired
        GROUP BY current.id ORDER BY current.at DESC, current.id DESC"""
    return [id for (id,) in named(db, select, _values(where, file))]


def touches(db: Connection, where: ProjectLocation, file: str) -> list[tuple[int, int, int, str]]:
    """Conversation, session, position and action: edits before reads, and each newest first."""
    select = f"""SELECT c.id, s.id, position, min(action) FROM touched_files
        CROSS JOIN sessions s ON s.id = document_id
        CROSS JOIN sessions c ON c.id = s.conversation_id
        WHERE {where.filters().on_conversations()} AND s.repeated_in IS NULL
        AND {_TOUCHED.format("s")}
        GROUP BY c.id ORDER BY min(action), c.last_at DESC"""
    return named(db, select, _values(where, file))


def edits_of(db: Connection, where: ProjectLocation, file: str) -> list[tuple[int, int, int]]:
    """Conversation, session and position, newest first. Prose gives only the end of a path."""
    select = f"""SELECT c.id, s.id, min(position) FROM touched_files
        CROSS JOIN sessions s ON s.id = document_id
        CROSS JOIN sessions c ON c.id = s.conversation_id
        WHERE file_name = :name AND action = 'edit' AND {SAME_FILE}
        AND {where.filters().on_conversations()} AND s.repeated_in IS NULL
        GROUP BY c.id ORDER BY c.last_at DESC"""
    return named(db, select, _values(where, file))


def _values(where: ProjectLocation, file: str) -> dict[str, object]:
    return where.filters().values(file=file, name=file.rpartition("/")[2])
