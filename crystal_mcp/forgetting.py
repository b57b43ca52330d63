"""Erases what the user asks to forget, and leaves tombstones so that it stays erased."""

from collections.abc import Sequence
from dataclasses import dataclass

from msgspec import json

from crystal_mcp import conversations, times
from crystal_mcp.errors import InvalidInput, NotFound
from crystal_mcp.notes import reading, writing
from crystal_mcp.sources.base import Session
from crystal_mcp.store import drift, index, tombstones
from crystal_mcp.store.db import Connection, column, one
from crystal_mcp.store.encoding import span
from crystal_mcp.store.filters import Filters, refuse_namesakes

_AMONG = "IN (SELECT value FROM json_each(?1))"


@dataclass(frozen=True)
class Doomed:
    """What a request would erase."""

    conversations: list[str]
    notes: list[int]
    titles: list[str]
    """A few of them, to show before asking."""


def preview(
    db: Connection, notes: Sequence[int], conversation_ids: Sequence[str], project: Filters | None
) -> Doomed:
    """A conversation goes with its subagents, its copies and the notes drawn from it."""
    if not (notes or conversation_ids or project):
        raise InvalidInput("Say what to forget: a note, a conversation or a project.")
    for id in notes:
        reading.content(db, id)
    roots = {conversations.whole(db, uid) for uid in conversation_ids}
    doomed = set(notes)
    if project:
        refuse_namesakes(db, project.project)
        in_project = (
            f"SELECT id FROM sessions c WHERE conversation_id = id AND {project.on_conversations()}"
        )
        its_roots = {id for (id,) in db.execute(in_project, project.values())}
        in_project = f"SELECT id FROM notes n WHERE {project.on_notes()}"
        its_notes = {id for (id,) in db.execute(in_project, project.values())}
        if not its_roots and not its_notes:
            raise NotFound(
                f"Nothing is stored for the project {project.project!r}. Check its name."
            )
        roots, doomed = roots | its_roots, doomed | its_notes

    uids = column(db, f"SELECT uid FROM sessions WHERE conversation_id {_AMONG}", _listed(roots))
    doomed.update(_drawn_from(db, uids))
    shown = [conversations.by_id(db, root) for root in sorted(roots)]
    titles = [c.slug for c in shown[:5]] + [
        reading.content(db, id).title for id in sorted(doomed)[:5]
    ]
    return Doomed([conversation.id for conversation in shown], sorted(doomed), titles)


def erase(db: Connection, doomed: Doomed) -> None:
    """Also takes the notes that were drawn from its conversations since the preview."""
    db.pragma("secure_delete", True)
    members = f"""SELECT id FROM sessions WHERE uid {_AMONG} OR conversation_id IN (
        SELECT conversation_id FROM sessions WHERE uid {_AMONG})"""
    sessions = _listed(column(db, members, _listed(doomed.conversations)))
    uids = column(db, f"SELECT uid FROM sessions WHERE id {_AMONG}", sessions)
    for id in {*doomed.notes, *_drawn_from(db, uids)}:
        erase_note(db, id)
    # Its lineage too, or a later fork would bring it back; but not if a kept fork shares that.
    db.execute(
        f"""INSERT OR IGNORE INTO tombstones
        SELECT 'conversation', uid, ?2 FROM sessions WHERE id {_AMONG} UNION
        SELECT 'lineage', lineage, ?2 FROM sessions GROUP BY lineage
        HAVING lineage IS NOT NULL AND min(id {_AMONG})""",
        (sessions, times.now()),
    )
    db.execute(f"DELETE FROM jobs WHERE kind != 'relate' AND target {_AMONG}", (sessions,))
    for source in column(db, f"SELECT DISTINCT source FROM sessions WHERE id {_AMONG}", sessions):
        drift.excuse(db, source)
    # A cursor holds the title and any queued prompt. A session's other files have its id in a key.
    db.execute(
        f"""UPDATE transcripts SET cursor = NULL WHERE (source, key) IN (
            SELECT source, key FROM source_files
            WHERE CAST(path AS TEXT) IN (SELECT file_path FROM sessions WHERE id {_AMONG}))
            OR EXISTS (SELECT 1 FROM json_each(?2) uid WHERE instr(transcripts.key, uid.value))""",
        (sessions, _listed(uids)),
    )
    for session in json.decode(sessions):
        db.execute("DELETE FROM messages WHERE id BETWEEN ? AND ?", span(session))
        index.delete_document(db, session)


def bars(db: Connection, session: Session) -> bool:
    """Whether import must pass over a session: a forgotten one, its subagent or a later fork."""
    if tombstones.has(db, "conversation", session.id):
        return True
    if not (
        tombstones.has(db, "conversation", session.parent_id)
        or tombstones.has(db, "lineage", session.lineage)
    ):
        return False
    # Its first prompt or its subagents may have been stored before anything showed what it is.
    early = column(db, "SELECT uid FROM sessions WHERE uid = ?1 OR parent_uid = ?1", session.id)
    erase(db, Doomed(early, [], []))
    tombstones.add(db, "conversation", session.id)
    return True


def erase_note(db: Connection, id: int) -> None:
    if found := one(db, "SELECT uuid, document_id FROM notes WHERE id = ?", id):
        uuid, document = found
        tombstones.add(db, "note", uuid)
        mark = "UPDATE summaries SET status = 'forgotten' WHERE note_id = ? RETURNING session_id"
        for session in column(db, mark, id):
            db.execute("DELETE FROM jobs WHERE kind != 'relate' AND target = ?", (session,))
        db.execute("DELETE FROM jobs WHERE kind = 'relate' AND target = ?", (id,))
        for outdated in column(db, "SELECT id FROM notes WHERE superseded_by = ?", id):
            writing.retire(db, outdated)  # or it would pass for current again
        index.delete_document(db, document)
        db.execute("DELETE FROM tags WHERE NOT EXISTS (SELECT 1 FROM note_tags WHERE tag_id = id)")


def _drawn_from(db: Connection, uids: list[str]) -> list[int]:
    select = f"""SELECT id FROM notes WHERE conversation_uid {_AMONG}
        OR source_type = 'extracted-fix' AND EXISTS (
            SELECT 1 FROM json_each(content, '$.evidence') quoted
            WHERE quoted.value ->> 'conversation_id' {_AMONG})"""
    return column(db, select, _listed(uids)) if uids else []


def _listed(values: object) -> str:
    return json.encode(values).decode()
