"""Puts a note's revisions in the same order on every machine, without asking any of them the time.

A revision ranks after all that its writer had seen. Its stamp settles a tie, and the last one
in that order is the note.
"""

from hashlib import sha256

from crystal_mcp.store.db import Connection, column, one, rows


def rank_new(db: Connection, note: int) -> None:
    """Rank what was written here. A restored backup arrives at the same stamps again."""
    select = """SELECT number, reason, created_at, content FROM note_revisions
        WHERE note_id = ? AND number > ? ORDER BY number"""
    known = "SELECT max(number), max(clock) FROM sync_revisions WHERE note_id = ?"
    ranked, clock = (value or 0 for value in one(db, known, note))
    for number, *written in rows(db, select, note, ranked):
        clock += 1
        stamp = sha256(" ".join(map(str, [clock, *written])).encode()).hexdigest()[:32]
        _rank(db, note, number, clock, stamp, None)
        db.execute("DELETE FROM sync_successors WHERE note_id = ?", (note,))


def confirm(db: Connection, note: int, stamp: str, author: str) -> bool:
    """Note that the server has a revision. False if this machine does not."""
    update = "UPDATE sync_revisions SET sent = 1, author = ? WHERE note_id = ? AND stamp = ?"
    db.execute(update, (author, note, stamp))
    return bool(db.changes())


def make_room(db: Connection, note: int, clock: int, stamp: str) -> int | None:
    """The number that a revision takes among the others. None if it comes after them all."""
    later = """SELECT number FROM sync_revisions WHERE note_id = ? AND (clock, stamp) > (?, ?)
        ORDER BY number DESC"""
    number = None
    for number in column(db, later, note, clock, stamp):
        move = "UPDATE note_revisions SET number = number + 1 WHERE note_id = ? AND number = ?"
        db.execute(move, (note, number))
    return number


def add(
    db: Connection,
    note: int,
    number: int,
    written: tuple[str, int, str],
    rank: tuple[int, str],
    author: str,
) -> None:
    """`written` is the reason, the time and the content."""
    db.execute(
        """INSERT INTO note_revisions (note_id, number, reason, created_at, content)
        VALUES (?, ?, ?, ?, ?)""",
        (note, number, *written),
    )
    _rank(db, note, number, *rank, author)


def authors(db: Connection, note: int) -> list[str]:
    select = "SELECT author FROM sync_revisions WHERE note_id = ? AND author > '' ORDER BY number"
    return column(db, select, note)


def _rank(
    db: Connection, note: int, number: int, clock: int, stamp: str, author: str | None
) -> None:
    insert = "INSERT INTO sync_revisions VALUES (?1, ?2, ?3, ?4, ?5, ?5 IS NOT NULL)"
    db.execute(insert, (note, number, clock, stamp, author))
