"""A note's revisions, on their way to the server and back."""

from dataclasses import replace
from typing import Any, NamedTuple

from msgspec import Struct, json

from crystal_mcp.memory import provenance
from crystal_mcp.models.notes import Content, Evidence, SourceType, decode
from crystal_mcp.models.sync import GLOBAL
from crystal_mcp.notes import content as contents
from crystal_mcp.notes import reading, writing
from crystal_mcp.store import documents
from crystal_mcp.store.db import Connection, one, rows
from crystal_mcp.sync import choices, outgoing, revisions
from crystal_mcp.sync.entries import Arrival, Clock, Entry, Time, label, local_uuid, shared_name


class State(Struct, omit_defaults=True):
    """The columns of `notes` that follow its last revision."""

    source_type: SourceType
    source_agent: str
    at: Time
    created_at: Time
    edited: str = "[]"
    retired: bool = False
    project_name: str | None = None
    cwd: str | None = None
    branch: str | None = None
    task_kind: str | None = None
    conversation_uid: str | None = None


class Revision(Struct, omit_defaults=True):
    clock: Clock
    reason: str
    written_at: Time
    content: Content
    state: State
    successor: tuple[str, str] | None = None
    """Its owner and subject."""


class Received(NamedTuple):
    uuid: str
    successor: str | None
    revision: Revision


_STATE = State.__struct_fields__
_LABELS = ("source_agent", "project_name", "cwd", "branch", "task_kind", "conversation_uid")
_COLUMNS, _MARKS = ", ".join(_STATE), ", ".join("?" * len(_STATE))
_decode = json.Decoder(Revision).decode


def unsent(db: Connection, uuid: str, me: str) -> list[Entry]:
    select = f"""SELECT id, shared_under, coalesce(
            (SELECT uuid FROM notes WHERE id = n.superseded_by),
            (SELECT uuid FROM sync_successors WHERE note_id = n.id)
        ), {_COLUMNS} FROM notes n WHERE uuid = ?"""
    owner, subject = shared_name(uuid, me)
    if not (note := one(db, "SELECT id FROM notes WHERE uuid = ?", uuid)):
        return []
    revisions.rank_new(db, note)
    _, project, successor, *columns = one(db, select, uuid)
    if not choices.allows(db, note):
        return []
    state = State(*columns)
    state.retired, cwd = bool(state.retired), state.cwd
    if project == GLOBAL:  # where it was learnt is a project that may not be shared
        state.project_name = state.cwd = state.branch = None
    with_quotes = one(db, "SELECT conversations FROM sync_projects WHERE key = ?", project)
    # Only its owner restores another's revision to a server that lost it, and then signs it.
    select = """SELECT clock, stamp, reason, created_at, content FROM sync_revisions
        JOIN note_revisions USING (note_id, number)
        WHERE note_id = ?1 AND NOT sent AND ?2 IN (?3, ifnull(author, ?2)) ORDER BY number"""
    entries = []
    for clock, stamp, reason, written_at, saved in rows(db, select, note, me, owner):
        content = decode(saved)
        revision = Revision(
            clock,
            reason.partition(" by ")[0],  # a note's number means nothing elsewhere
            written_at,
            _for_any_clone(content, cwd),
            state,
            shared_name(successor, me) if successor else None,
        )
        body = outgoing.encoded(revision, cwd)
        quotes = (
            outgoing.encoded(content.evidence, cwd) if with_quotes and content.evidence else None
        )
        entries.append(Entry("note", owner, subject, stamp, project, body=body, evidence=quotes))
    return entries


def mark_sent(db: Connection, entry: Entry, me: str) -> None:
    db.execute(
        """UPDATE sync_revisions SET sent = 1
        WHERE stamp = ? AND note_id = (SELECT id FROM notes WHERE uuid = ?)""",
        (entry.part, local_uuid(entry.owner, entry.subject, me)),
    )


def offer_again(db: Connection, uuid: str, me: str) -> bool:
    """A restored server drops the edits to a teammate's note until its owner has sent it back."""
    db.execute(
        """UPDATE sync_revisions SET sent = 0
        WHERE ifnull(author, ?1) = ?1 AND note_id = (SELECT id FROM notes WHERE uuid = ?2)""",
        (me, uuid),
    )
    return bool(db.changes())


def checked(entry: Entry, me: str) -> Received:
    revision = _decode(entry.body)
    state = revision.state
    # Never from the body, where the server cannot see who is quoting whom.
    quotes = json.decode(entry.evidence, type=list[Evidence]) if entry.evidence else []
    revision.content = contents.cleaned(replace(revision.content, evidence=quotes))
    revision.reason = label(revision.reason) or "edited"
    for name in _LABELS:
        setattr(state, name, label(getattr(state, name)))
    fields = json.decode(state.edited, type=set[str]) & vars(revision.content).keys()
    state.edited = json.encode(sorted(fields)).decode()
    state.cwd = outgoing.at_home(state.cwd)
    successor = local_uuid(*revision.successor, me) if revision.successor else None
    return Received(local_uuid(entry.owner, entry.subject, me), successor, revision)


def merge(db: Connection, arrival: Arrival, received: Received, me: str) -> bool:
    """False if the revision was here already. The note is left for `index.catch_up`."""
    entry, revision = arrival.entry, received.revision
    if not me == entry.owner == arrival.author:  # no teammate names this user's folders or sessions
        revision.state.cwd = revision.state.conversation_uid = None
    rank = revision.clock, entry.part
    reason = revision.reason + ("" if arrival.author == me else f" by {arrival.author}")
    known = one(db, "SELECT id, revision FROM notes WHERE uuid = ?", received.uuid)
    if not known:
        note, number = _create(db, arrival, received, me), 1
    else:
        note, last = known
        revisions.rank_new(db, note)
        if revisions.confirm(db, note, entry.part, arrival.author):
            _credit(db, note, entry.owner, me)
            return False
        db.execute("UPDATE notes SET revision = revision + 1 WHERE id = ?", (note,))
        if not (number := revisions.make_room(db, note, *rank) or 0):
            number = last + 1
            _update(db, note, received, is_own=arrival.author == me)
    written = reason, revision.written_at, contents.encode(revision.content)
    revisions.add(db, note, number, written, rank, arrival.author)
    if known:
        _credit(db, note, entry.owner, me)
    _join_successors(db, note, received.uuid)
    return True


def _for_any_clone(content: Content, cwd: str | None) -> Content:
    """With files named from the project's folder, and with no quote from a conversation."""

    def relative(path: str) -> str:
        return path.removeprefix(f"{cwd}/").removeprefix(f"{cwd}\\") if cwd else path

    snippets = [replace(s, description=relative(s.description)) for s in content.code_snippets]
    files = list(map(relative, content.files_touched))
    return replace(content, files_touched=files, code_snippets=snippets, evidence=[])


def _create(db: Connection, arrival: Arrival, received: Received, me: str) -> int:
    entry, revision, document = arrival.entry, received.revision, documents.create(db)
    place = ("global", None) if entry.project == GLOBAL else ("project", label(entry.project))
    note: int = one(
        db,
        f"""INSERT INTO notes (
            document_id, uuid, revision, author, scope, project_key, updated_at, content, {_COLUMNS}
        ) VALUES (?, ?, 1, ?, ?, ?, ?, ?, {_MARKS}) RETURNING id""",
        *(document, received.uuid, _byline([entry.owner, arrival.author], me), *place),
        *_present(revision),
    )
    _derive(db, note, document, received)
    return note


def _update(db: Connection, note: int, received: Received, *, is_own: bool) -> None:
    """What was held back from the server stays, and no teammate moves a note."""
    revision, state = received.revision, received.revision.state
    if not revision.content.evidence:
        revision.content = replace(revision.content, evidence=reading.content(db, note).evidence)
    for name in "project_name", "cwd", "branch", "conversation_uid":
        stored = one(db, f"SELECT {name} FROM notes WHERE id = ?", note)
        setattr(state, name, (is_own and getattr(state, name)) or stored)
    document = one(
        db,
        f"""UPDATE notes SET superseded_by = NULL, (updated_at, content, {_COLUMNS})
        = (?, ?, {_MARKS}) WHERE id = ? RETURNING document_id""",
        *_present(revision),
        note,
    )
    db.execute("DELETE FROM sync_successors WHERE note_id = ?", (note,))
    _derive(db, note, document, received)


def _present(revision: Revision) -> list[Any]:
    state = (getattr(revision.state, name) for name in _STATE)
    return [revision.written_at, contents.encode(revision.content), *state]


def _derive(db: Connection, note: int, document: int, received: Received) -> None:
    writing.mark_changed(db, note, document, received.revision.content)
    if received.revision.state.source_type in ("agent-writeback", "manual-note"):
        # So that forgetting the conversation takes the quote out here too.
        quoted = (proof.conversation_id for proof in received.revision.content.evidence)
        provenance.note_authors(db, note, *quoted)
    if received.successor:
        db.execute("INSERT INTO sync_successors VALUES (?, ?)", (note, received.successor))


def _join_successors(db: Connection, note: int, uuid: str) -> None:
    """As in `writing.supersede`, a note points to the end of its chain."""
    select = """SELECT note_id, ifnull(superseded_by, id) FROM sync_successors s
        JOIN notes USING (uuid) WHERE note_id = ? OR s.uuid = ? ORDER BY note_id != ?1"""
    for old, new in rows(db, select, note, uuid):
        point = (
            "UPDATE notes SET superseded_by = nullif(?1, id) WHERE id = ?2 OR superseded_by = ?2"
        )
        db.execute(point, (new, old))


def _credit(db: Connection, note: int, owner: str, me: str) -> None:
    byline = _byline([owner, *revisions.authors(db, note)], me)
    db.execute("UPDATE notes SET author = ?1 WHERE id = ?2 AND author IS NOT ?1", (byline, note))


def _byline(members: list[str], me: str) -> str | None:
    return None if set(members) == {me} else ", ".join(contents.distinct(members))
