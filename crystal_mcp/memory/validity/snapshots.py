"""Keeps a digest of each of a note's files as it is written, to tell later if they have changed.

Unlike any commit, that holds for uncommitted work, and through rebases, squashes and clones.
"""

from pathlib import Path

from crystal_mcp.memory import checkout
from crystal_mcp.notes import reading
from crystal_mcp.projects import repository_of
from crystal_mcp.store.db import Connection, one, rows
from crystal_mcp.text.trimming import fingerprint, key_of

MOST_FILES = 12


def take(db: Connection, note: int) -> None:
    """For a note that is new. A retry of the same write changes nothing."""
    select = "SELECT cwd FROM notes WHERE id = ? AND id NOT IN (SELECT note_id FROM file_snapshots)"
    cwd = one(db, select, note)
    top = repository_of(Path(cwd)) if cwd else None
    if not top:
        return
    top = top.resolve()
    for recorded in reading.content(db, note).files_touched[:MOST_FILES]:
        path = checkout.locate(top, recorded, cwd)
        file = checkout.read(top, path) if path else None
        if file and file.content is not None:
            insert = "INSERT OR IGNORE INTO file_snapshots VALUES (?, ?, ?)"
            db.execute(insert, (note, key_of(recorded), digest(file.content)))


def of(db: Connection, note: int, files: list[str]) -> dict[str, int]:
    """The digest of each of these files that has one."""
    saved = dict(rows(db, "SELECT path_digest, digest FROM file_snapshots WHERE note_id = ?", note))
    return {file: saved[key_of(file)] for file in files if key_of(file) in saved}


def digest(content: bytes) -> int:
    """The same whichever line endings a checkout has."""
    return fingerprint(content.replace(b"\r\n", b"\n"))
