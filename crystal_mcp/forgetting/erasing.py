"""Deletes rows, and leaves tombstones so that they stay deleted."""

from collections.abc import Collection, Iterable, Sequence
from contextlib import suppress

from crystal_mcp.errors import InvalidInput
from crystal_mcp.forgetting import choosing, cursors, echoes
from crystal_mcp.forgetting.choosing import AMONG, listed
from crystal_mcp.models.forgetting import ForgetPlan
from crystal_mcp.notes import writing
from crystal_mcp.sources.base import Session
from crystal_mcp.store import (
    documents,
    drift,
    families,
    index,
    leaks,
    messages,
    projects,
    tombstones,
    unscrubbed,
)
from crystal_mcp.store.db import Connection, column, one, rows
from crystal_mcp.store.encoding import span, split_id
from crystal_mcp.store.rows import Row, blanked
from crystal_mcp.text import times
from crystal_mcp.text.needles import Needle


def carry_out(db: Connection, doomed: ForgetPlan) -> None:
    choosing.refuse_growth(db, doomed)
    erase(db, doomed.conversations, doomed.notes)
    if doomed.leak:
        unscrubbed.add(db, text=True)
        try:
            for needle in doomed.leak.needles:
                erase_text(db, Needle.parse(needle))
        except ValueError:
            raise InvalidInput("That is not what the preview gave. Pass it on unchanged.") from None


def erase(db: Connection, conversations: Collection[str] = (), notes: Collection[int] = ()) -> None:
    """Also takes the notes that were drawn from the conversations since any preview."""
    _erase(db, choosing.members(db, conversations), notes)


def drop_notes(db: Connection, notes: Collection[int]) -> None:
    """Leaves what conversations say of them."""
    for id in notes:
        _erase_note(db, id)
    writing.drop_unused_tags(db)


def erase_text(db: Connection, needle: Needle) -> bool:
    """Bars it from now on. The scrub replaces it in what is stored. False if it was barred."""
    if is_news := tombstones.add(db, "text", str(needle)):
        unscrubbed.add(db, text=True)
        tell = """INSERT INTO sync_outbox (kind, uid) SELECT 'forgotten text', ?
            WHERE EXISTS (SELECT 1 FROM sync_projects)"""
        db.execute(tell, (str(needle),))
    return is_news


def inherit(db: Connection, buried: Iterable[tuple[str, str]]) -> None:
    """Forget in a backup what the store that it replaces has forgotten."""
    for kind, uid in buried:
        if kind == "text":
            with suppress(ValueError):  # garbled, with the rest of that store
                erase_text(db, Needle.parse(uid))
        elif kind in ("note", "conversation", "lineage", "message"):
            tombstones.add(db, kind, uid)
    erase_again(db)


def erase_again(db: Connection) -> None:
    """For a store that has been given rows from a backup."""
    buried = "IN (SELECT uid FROM tombstones WHERE kind = ?)"
    sessions = dict(rows(db, f"SELECT id, uid FROM sessions WHERE uid {buried}", "conversation"))
    # What was only a copy when the backup was made may have gone its own way since.
    spared = choosing.members(db, sessions.values()).keys() - sessions
    _erase(db, sessions, column(db, f"SELECT id FROM notes WHERE uuid {buried}", "note"))
    for session in spared:
        families.link(db, session)
    if leaks.needles_of(db):
        unscrubbed.add(db, text=True)


def without_echoes(db: Connection, session: str, incoming: Sequence[Row]) -> list[Row]:
    """Less the text of those that were erased with a note."""
    return [
        blanked(row)
        if row.action == "memory"
        and any(tombstones.has(db, "message", name) for name in _names(session, row))
        else row
        for row in incoming
    ]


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
    erase(db, column(db, "SELECT uid FROM sessions WHERE uid = ?1 OR parent_uid = ?1", session.id))
    tombstones.add(db, "conversation", session.id)
    return True


def _erase(db: Connection, sessions: dict[int, str], notes: Collection[int]) -> None:
    notes = {*notes, *choosing.drawn_from(db, sessions.values())}
    for message in echoes.of(db, notes):
        _erase_message(db, message)
    drop_notes(db, notes)
    if sessions:
        _erase_sessions(db, sessions)
    projects.drop_unused(db)


def _erase_message(db: Connection, id: int) -> None:
    session, position = split_id(id)
    uid = one(db, "SELECT uid FROM sessions WHERE id = ?", session)
    for name in _names(uid, messages.blank(db, id)):
        tombstones.add(db, "message", name)
    documents.mark_stale(db, session, position, documents.length(db, session))


def _names(session: str, row: Row) -> tuple[str, str]:
    """A fork has the same text, and another parser gives the same id."""
    return str(row.digest), f"{session} {row.key}"


def _erase_sessions(db: Connection, sessions: dict[int, str]) -> None:
    ids = listed(sessions)
    # Its lineage too, or a later fork would bring it back; but not if a kept fork shares that.
    db.execute(
        f"""INSERT OR IGNORE INTO tombstones
        SELECT 'conversation', uid, ?2 FROM sessions WHERE id {AMONG} UNION
        SELECT 'lineage', lineage, ?2 FROM sessions GROUP BY lineage
        HAVING lineage IS NOT NULL AND min(id {AMONG})""",
        (ids, times.now()),
    )
    db.execute(f"DELETE FROM jobs WHERE kind != 'relate' AND target {AMONG}", (ids,))
    for source in column(db, f"SELECT DISTINCT source FROM sessions WHERE id {AMONG}", ids):
        drift.excuse(db, source)
    cursors.drop(db, sessions)
    for session in sessions:
        db.execute("DELETE FROM messages WHERE id BETWEEN ? AND ?", span(session))
        index.delete_document(db, session)
    unscrubbed.add(db)


def _erase_note(db: Connection, id: int) -> None:
    if found := one(db, "SELECT uuid, document_id FROM notes WHERE id = ?", id):
        uuid, document = found
        tombstones.add(db, "note", uuid)
        mark = """UPDATE summaries SET status = 'forgotten', reason = NULL WHERE note_id = ?
            RETURNING session_id"""
        for session in column(db, mark, id):
            db.execute("DELETE FROM jobs WHERE kind != 'relate' AND target = ?", (session,))
        db.execute("DELETE FROM jobs WHERE kind = 'relate' AND target = ?", (id,))
        for outdated in column(db, "SELECT id FROM notes WHERE superseded_by = ?", id):
            writing.retire(db, outdated)  # or it would pass for current again
        index.delete_document(db, document)
        unscrubbed.add(db)
