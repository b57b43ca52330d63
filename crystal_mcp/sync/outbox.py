"""The changes that are yet to be sent. Triggers put most of them there."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from typing import NamedTuple

from crystal_mcp.store.db import Connection, one, rows


class Pending(NamedTuple):
    """A note, link, conversation or erasure that waits to be sent."""

    kind: str
    uid: str
    position: int = 0


def add(db: Connection, changes: Iterable[Pending]) -> None:
    db.executemany("INSERT INTO sync_outbox (kind, uid, position) VALUES (?, ?, ?)", changes)


def add_project(db: Connection, key: str) -> None:
    """Queues a whole project, even if it was sent before. The server ignores what it has."""
    db.execute(
        """UPDATE sync_revisions SET sent = 0
            WHERE note_id IN (SELECT id FROM notes WHERE shared_under = :key);
        INSERT INTO sync_outbox (kind, uid)
            SELECT 'note', uuid FROM notes WHERE shared_under = :key ORDER BY id;
        INSERT INTO sync_outbox (kind, uid)
            SELECT 'relation', concat_ws(' ', source.uuid, target.uuid, type) FROM relations
            JOIN notes source ON source.id = source_id JOIN notes target ON target.id = target_id
            WHERE :key IN (source.shared_under, target.shared_under)
            UNION ALL SELECT 'relation', uid FROM tombstones WHERE kind = 'relation'
            UNION ALL SELECT 'forgotten text', uid FROM tombstones WHERE kind = 'text';
        INSERT INTO sync_outbox (kind, uid) SELECT 'conversation', uid FROM sync_sessions
            WHERE key = :key AND conversations AND NOT is_copy""",
        {"key": key},
    )


def oldest(db: Connection, limit: int = -1) -> tuple[list[Pending], int]:
    """The first changes, notes ahead of their relations, and the number to give to `done`."""
    select = """SELECT kind, uid, min(position), max(number)
        FROM (SELECT * FROM sync_outbox ORDER BY number LIMIT ?)
        GROUP BY kind, uid ORDER BY kind, min(number)"""
    found = rows(db, select, limit)
    return [Pending(*row[:3]) for row in found], max((row[3] for row in found), default=0)


def done(db: Connection, last: int) -> None:
    db.execute("DELETE FROM sync_outbox WHERE number <= ?", (last,))


def last_number(db: Connection) -> int:
    """0 if nothing waits."""
    return one(db, "SELECT max(number) FROM sync_outbox") or 0


def count(db: Connection) -> int:
    return one(db, "SELECT count(*) FROM (SELECT DISTINCT kind, uid FROM sync_outbox)") or 0


@contextmanager
def muted(db: Connection) -> Iterator[None]:
    """Keeps changes out of the outbox, so that what the server sent is not sent back."""
    before = last_number(db)
    yield
    db.execute("DELETE FROM sync_outbox WHERE number > ?", (before,))
