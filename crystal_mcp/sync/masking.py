"""Leaked strings, on the server and on the machines of teammates.

The user's own machines get the needle. A teammate never does, and gets the masked entries instead.
"""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace

from crystal_mcp.models.notes import decode
from crystal_mcp.notes import content as contents
from crystal_mcp.notes import writing
from crystal_mcp.store import unscrubbed
from crystal_mcp.store.db import Connection, one
from crystal_mcp.store.leaks import MARKER, Mask
from crystal_mcp.sync.entries import Arrival, Entry
from crystal_mcp.sync.notes import Revision

KIND = "forgotten text"


def masked(entry: Entry, mask: Mask) -> Entry:
    if mask and entry.kind in ("note", "relation", "conversation"):
        with suppress(ValueError, RecursionError):  # not JSON, which the pull then rejects
            evidence = entry.evidence and mask.json(entry.evidence)
            return entry._replace(body=mask.json(entry.body), evidence=evidence)
    return entry


def split(arrivals: Sequence[Arrival], mask: Mask, me: str) -> tuple[list[Arrival], list[Arrival]]:
    """All of them masked, and those that changed and are this user's to change on the server."""
    every = [arrival._replace(entry=masked(arrival.entry, mask)) for arrival in arrivals]
    own = [
        new
        for old, new in zip(arrivals, every, strict=True)
        if new != old and me in (new.author, new.entry.owner)
    ]
    return every, own


def take_masked(db: Connection, uuid: str, stamp: str, revision: Revision) -> bool:
    """A revision that is here already has come again. True if it now has markers that it lacked."""
    select = """SELECT id, document_id, number, number = revision, r.content, project_name, branch
        FROM notes JOIN sync_revisions ON note_id = id
        JOIN note_revisions r USING (note_id, number) WHERE uuid = ? AND stamp = ?"""
    if not (found := one(db, select, uuid, stamp)):
        return False
    note, document, number, is_last, stored, *labels = found
    content = replace(revision.content, evidence=decode(stored).evidence)
    encoded, state = contents.encode(content), revision.state
    is_theirs = "@" in uuid  # no teammate moves a note of the user's
    arrived = [encoded, *((state.project_name, state.branch) if is_theirs else labels)]
    if _markers(arrived) <= _markers([stored, *labels]):
        return False
    rewrite = "UPDATE note_revisions SET content = ? WHERE note_id = ? AND number = ?"
    db.execute(rewrite, (encoded, note, number))
    if is_last:
        rewrite = "UPDATE notes SET (content, project_name, branch) = (?, ?, ?) WHERE id = ?"
        db.execute(rewrite, (*arrived, note))
        writing.mark_changed(db, note, document, content)
        writing.drop_unused_tags(db)
        db.execute("DELETE FROM centres WHERE document_id = ?", (document,))
    unscrubbed.add(db)
    return True


def _markers(texts: Sequence[str | None]) -> int:
    return sum(text.lower().count(MARKER.lower()) for text in texts if text)
