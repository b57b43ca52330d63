"""Marks of what was removed on purpose, so that no import, model or sync brings it back."""

from crystal_mcp.store.db import Connection, one
from crystal_mcp.text import times


def has(db: Connection, kind: str, uid: str | None) -> bool:
    return bool(one(db, "SELECT 1 FROM tombstones WHERE (kind, uid) = (?, ?)", kind, uid))


def add(db: Connection, kind: str, uid: str | None) -> bool:
    """False if it was there already."""
    db.execute("INSERT OR IGNORE INTO tombstones VALUES (?, ?, ?)", (kind, uid, times.now()))
    return bool(db.changes())


def remove(db: Connection, kind: str, uid: str | None) -> None:
    db.execute("DELETE FROM tombstones WHERE (kind, uid) = (?, ?)", (kind, uid))
