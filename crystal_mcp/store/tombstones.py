"""Marks of what was removed on purpose, so that no import, model or sync brings it back."""

from collections.abc import Iterable

from crystal_mcp.store.db import Connection, column, one
from crystal_mcp.text import times

LAPSED = "lapsed"
"""Added to a note's tombstone if the note went only as a side effect, and so may be made again."""
DROPPED = "dropped"
"""Added as well as `LAPSED`, if the note only went because its extractor no longer finds it."""


def has(db: Connection, kind: str, uid: str | None) -> bool:
    return bool(one(db, "SELECT 1 FROM tombstones WHERE (kind, uid) = (?, ?)", kind, uid))


def add(db: Connection, kind: str, uid: str | None) -> bool:
    """False if it was there already."""
    db.execute("INSERT OR IGNORE INTO tombstones VALUES (?, ?, ?)", (kind, uid, times.now()))
    return bool(db.changes())


def created_at(db: Connection, kind: str, uid: str) -> int:
    """0 if there is none."""
    select = "SELECT created_at FROM tombstones WHERE (kind, uid) = (?, ?)"
    return one(db, select, kind, uid) or 0


def add_all(db: Connection, kind: str, uids: Iterable[str]) -> None:
    now = times.now()
    insert = "INSERT OR IGNORE INTO tombstones VALUES (?, ?, ?)"
    db.executemany(insert, [(kind, uid, now) for uid in uids])


def endings(db: Connection, kind: str, start: str) -> list[str]:
    """What follows `start` in each uid that begins with it. Some tombstones carry a value there."""
    select = """SELECT substr(uid, length(?2) + 1) FROM tombstones
        WHERE kind = ?1 AND uid > ?2 AND uid < ?2 || char(1114111)"""
    return column(db, select, kind, start)


def remove(db: Connection, kind: str, uid: str | None) -> None:
    db.execute("DELETE FROM tombstones WHERE (kind, uid) = (?, ?)", (kind, uid))
