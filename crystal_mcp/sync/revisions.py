"""Which of a note's revisions other machines know, and where two histories parted.

A revision that is sent gets a stamp, its name on every machine, and carries its lineage: the
stamps of all that its writer had seen. No machine's time of day is involved.
"""

import secrets
from collections.abc import Collection
from typing import NamedTuple

from msgspec import json

from crystal_mcp.notes import writing
from crystal_mcp.store.db import Connection, column, one, rows


class Stamped(NamedTuple):
    number: int
    """In this machine's history of the note."""
    clock: int
    """One more than that of any revision which its writer had seen."""
    stamp: str
    author: str | None
    """The member who sent it. None if the server has not had it."""
    sent: bool
    retired: bool
    successor: str | None
    parents: list[int]
    """The numbers of the revisions that it was made from."""


_COLUMNS = ", ".join(Stamped._fields)


def of(db: Connection, note: int) -> list[Stamped]:
    """Oldest first."""
    select = f"SELECT {_COLUMNS} FROM sync_revisions WHERE note_id = ? ORDER BY number"
    return [Stamped._make([*row, json.decode(parents)]) for *row, parents in rows(db, select, note)]


def add(db: Connection, note: int, revision: Stamped) -> None:
    insert = f"INSERT INTO sync_revisions (note_id, {_COLUMNS}) VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?)"
    db.execute(insert, (note, *revision[:-1], json.encode(revision.parents).decode()))


def heads(among: list[Stamped]) -> list[Stamped]:
    """The revisions that have no child among these. There are several if writers worked at once."""
    parents = {number for revision in among for number in revision.parents}
    return [revision for revision in among if revision.number not in parents]


def ancestry(among: list[Stamped], latest: Stamped) -> set[int]:
    """The numbers of a revision and of all that it has grown from."""
    numbers = {latest.number}
    for revision in reversed(among):
        if revision.number in numbers:
            numbers.update(revision.parents)
    return numbers


def stamp_latest(db: Connection, note: int, *, to_send: bool = True) -> Stamped:
    """The note's present revision, which gets a stamp if it has none."""
    known = of(db, note)
    number, retired = one(db, "SELECT revision, retired FROM notes WHERE id = ?", note)
    if known and known[-1].number == number:
        return known[-1]
    erased = one(db, "SELECT max(clock) FROM sync_ancestors WHERE note_id = ?", note) or 0
    clock = max([erased, *(revision.clock for revision in known)]) + 1
    stamp, successor = secrets.token_hex(8), successor_of(db, note)
    parents = [head.number for head in heads(known)]
    latest = Stamped(number, clock, stamp, None, not to_send, retired, successor, parents)
    add(db, note, latest)
    set_successor(db, note, successor)
    return latest


def has_unsent(db: Connection, note: int) -> bool:
    """Whether the note holds a change, made here, that the server has not had."""
    select = """SELECT 1 FROM notes JOIN sync_revisions ON (note_id, number) = (id, revision)
        WHERE id = ? AND (sent OR sync_revisions.author IS NOT NULL)"""
    return not one(db, select, note)


def confirm(db: Connection, note: int, stamp: str, author: str) -> bool:
    """Record that the server has a revision. False if this machine does not."""
    update = "UPDATE sync_revisions SET sent = 1, author = ? WHERE note_id = ? AND stamp = ?"
    db.execute(update, (author, note, stamp))
    return bool(db.changes())


def lineage(db: Connection, note: int) -> set[str]:
    select = """SELECT stamp FROM sync_revisions WHERE note_id = ?1
        UNION SELECT stamp FROM sync_ancestors WHERE note_id = ?1"""
    return set(column(db, select, note))


def add_ancestors(db: Connection, note: int, stamps: Collection[str]) -> None:
    unknown = set(stamps) - lineage(db, note) if stamps else ()
    insert = "INSERT INTO sync_ancestors (note_id, stamp) VALUES (?, ?)"
    db.executemany(insert, [(note, stamp) for stamp in unknown])


def successor_of(db: Connection, note: int) -> str | None:
    """The uuid of the note that supersedes it, which may not be on this machine."""
    select = """SELECT coalesce(
            (SELECT uuid FROM notes WHERE id = n.superseded_by),
            (SELECT uuid FROM sync_successors s
                WHERE note_id = n.id AND NOT EXISTS (SELECT 1 FROM notes WHERE uuid = s.uuid))
        ) FROM notes n WHERE id = ?"""
    uuid: str | None = one(db, select, note)
    return uuid


def set_successor(db: Connection, note: int, uuid: str | None) -> None:
    db.execute("DELETE FROM sync_successors WHERE note_id = ?", (note,))
    if uuid:
        db.execute("INSERT INTO sync_successors VALUES (?, ?)", (note, uuid))


def join_successors(db: Connection, note: int, new_uuid: str | None) -> None:
    """Link a note to its successor. If it is new here, also link the notes that it supersedes.

    As in `writing.supersede`, a note points to the end of its chain.
    """
    select = """SELECT note_id, ifnull(superseded_by, id) FROM sync_successors s
        JOIN notes USING (uuid) WHERE note_id = ? OR s.uuid = ? ORDER BY note_id != ?1"""
    for old, new in rows(db, select, note, new_uuid):
        writing.set_successor(db, old, new)
