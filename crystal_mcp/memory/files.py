"""Finds the notes and conversations of a project that touched a file."""

from crystal_mcp.memory.location import ProjectLocation
from crystal_mcp.store.db import Connection, named
from crystal_mcp.store.filters import SAME_FILE

# Search takes any path that ends alike. Here `README.md` must not find `docs/README.md`.
_TOUCHED = rf"""file_name = :name AND {SAME_FILE} AND length(:file) >= CASE
    WHEN instr(path, {{0}}.cwd) = 1 AND substr(path, length({{0}}.cwd) + 1, 1) IN ('/', '\')
        THEN length(path) - length({{0}}.cwd) - 1
    WHEN path GLOB '[a-zA-Z]*/*' AND path NOT GLOB '?:*' THEN length(path)
    ELSE 0 END"""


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


def _values(where: ProjectLocation, file: str) -> dict[str, object]:
    return where.filters().values(file=file, name=file.rpartition("/")[2])
