"""Which sessions the extractors have yet to read. Triggers add each session that changes."""

from typing import NamedTuple

from crystal_mcp.extract import EXTRACTORS
from crystal_mcp.store.db import Connection, fact, rows, set_fact


class Waiting(NamedTuple):
    session: int
    messages: int


def waiting(db: Connection) -> list[Waiting]:
    """The latest session first, since that is the one most likely to be asked about."""
    select = """SELECT s.id, max(length - position, 1) FROM unextracted
        JOIN sessions s ON s.id = session_id JOIN documents d ON d.id = s.id
        ORDER BY last_at DESC, s.id"""
    return [Waiting(*row) for row in rows(db, select)]


def has_newer_extractors(db: Connection) -> bool:
    return bool(_newer_versions(db))


def requeue_after_upgrade(db: Connection) -> None:
    """After an upgrade, every session is read again."""
    changed = _newer_versions(db)
    if changed:
        for name, value in changed.items():
            set_fact(db, name, value)
        db.execute(
            """INSERT INTO unextracted (session_id) SELECT id FROM sessions WHERE true
            ON CONFLICT DO UPDATE SET position = 0, changes = changes + 1"""
        )


def _newer_versions(db: Connection) -> dict[str, int]:
    # Only a higher version counts, or two installations would undo each other's work for ever.
    return {
        f"extractor:{name}": version
        for name, (_, version) in EXTRACTORS.items()
        if version > (fact(db, f"extractor:{name}") or 0)
    }
