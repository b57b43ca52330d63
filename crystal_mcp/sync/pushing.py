"""Turns the outbox into entries for the server, or into a list of what would go."""

from collections.abc import Iterator

from crystal_mcp.models.sync import Choice, Outgoing
from crystal_mcp.store import titles, tombstones
from crystal_mcp.store.db import Connection, one, rows
from crystal_mcp.store.tombstones import DROPPED, LAPSED
from crystal_mcp.sync import choices, conversations, notes, outbox, relations, revisions
from crystal_mcp.sync.entries import Entry, shared_name
from crystal_mcp.sync.outbox import Pending


def entries_for(db: Connection, change: Pending, me: str) -> list[Entry]:
    """The entries to send. Empty for a conversation, which is large and so is sent in parts."""
    match change.kind:
        case "note":
            return notes.unsent(db, change.uid, me)
        case "relation":
            return relations.unsent(db, change.uid, me)
        case "forgotten note":
            why = next(
                (why for why in (DROPPED, LAPSED) if tombstones.has(db, why, change.uid)), ""
            )
            return [Entry(change.kind, *shared_name(change.uid, me), body=why)]
        case "forgotten conversation" | "forgotten text":
            return [Entry(change.kind, me, change.uid)]
    return []


def revised_notes(db: Connection, choice: Choice, me: str) -> list[Entry]:
    """What `choice` will send of the user's notes that have a history. It is not yet in force."""
    select = """SELECT id, uuid FROM notes
        WHERE shared_under = ? AND revision > 1 AND NOT instr(uuid, '@') ORDER BY id"""
    revised = rows(db, select, choice.key)
    for note, _ in revised:
        revisions.stamp_latest(db, note)
    db.execute("SAVEPOINT supposing")
    choices.keep(db, choice, None)
    entries = [entry for _, uuid in revised for entry in notes.unsent(db, uuid, me)]
    db.execute("ROLLBACK TO supposing")
    return entries


def described(db: Connection, me: str) -> Iterator[Outgoing]:
    shared = {choice.key: (choice.name, choice.audience) for choice in choices.listed(db)}
    for change in outbox.oldest(db)[0]:
        if change.kind == "conversation":
            if conversations.changed_runs(db, change.uid, change.position):
                select = """SELECT id, key
                    FROM sync_sessions JOIN sessions s USING (id) WHERE s.uid = ?"""
                session, project = one(db, select, change.uid)
                yield Outgoing(change.kind, titles.of(db, session), *shared[project])
        elif change.kind == "forgotten text":
            yield Outgoing(change.kind, "A salted hash, for your own machines")
        elif entries := entries_for(db, change, me):
            title = "SELECT title FROM notes WHERE uuid = ?"
            words = (one(db, title, word) or word for word in change.uid.split(" "))
            yield Outgoing(change.kind, " · ".join(words), *shared.get(entries[0].project, ()))
