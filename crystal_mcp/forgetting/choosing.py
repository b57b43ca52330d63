"""Works out which conversations and notes a request covers."""

from collections.abc import Collection, Sequence
from dataclasses import replace

from msgspec import json

from crystal_mcp.errors import InvalidInput, NotFound
from crystal_mcp.models.forgetting import ForgetPlan
from crystal_mcp.notes import reading
from crystal_mcp.store import conversations, projects
from crystal_mcp.store.db import Connection, column, named, one, rows
from crystal_mcp.store.filters import Filters

AMONG = "IN (SELECT value FROM json_each(?1))"
MOST_TITLES = 5


def chosen(
    db: Connection, notes: Sequence[int], conversation_ids: Sequence[str], within: Filters
) -> ForgetPlan:
    """A conversation goes with its subagents, its copies and the notes drawn from it."""
    for id in notes:
        reading.content(db, id)
    uid = "SELECT uid FROM sessions WHERE id = ?"
    asked = [
        one(db, uid, conversations.whole(db, typed, with_excluded=True))
        for typed in conversation_ids
    ]
    keys = tuple(projects.one(db, within.project)) if within.project else None
    inside, straddling, its_notes = (
        _within(db, within, keys) if within != Filters() else ([], [], [])
    )
    roots = list(dict.fromkeys(asked + inside))
    doomed = sorted({*notes, *its_notes, *drawn_from(db, members(db, roots).values())})
    shown = filter(None, (conversations.holding(db, root) for root in roots[:MOST_TITLES]))
    titles = [conversations.by_id(db, id).slug for id in shown]
    titles += [reading.content(db, id).title for id in doomed[:MOST_TITLES]]
    is_dated = within.since is not None or within.until is not None
    lengths = {root: length(db, root) for root in inside if is_dated}
    straddling = [root for root in straddling if root not in asked]
    project = (projects.label_of(db, list(keys)) or within.project) if keys else None
    return ForgetPlan(roots, doomed, titles, straddling, lengths, project)


def refuse_growth(db: Connection, doomed: ForgetPlan) -> None:
    """What a conversation has gained since the preview may lie outside the dates."""
    for root, before in doomed.lengths.items():
        if length(db, root) > before:
            raise InvalidInput(
                f"Conversation {root} has grown since the preview, so nothing was erased. "
                "Run the command again."
            )


def members(db: Connection, roots: Collection[str]) -> dict[int, str]:
    """The id and uid of every session in these conversations."""
    select = f"""SELECT id, uid FROM sessions WHERE uid {AMONG} OR conversation_id IN (
        SELECT conversation_id FROM sessions WHERE uid {AMONG})"""
    return dict(rows(db, select, listed(roots)))


def length(db: Connection, root: str) -> int:
    total = f"SELECT total(length) FROM documents WHERE id {AMONG}"
    return int(one(db, total, listed(members(db, [root]))))


def drawn_from(db: Connection, uids: Collection[str]) -> list[int]:
    """A fix card's earlier revision may tell of a conversation that its latest does not."""
    select = f"""SELECT id FROM notes WHERE conversation_uid {AMONG}
        OR source_type = 'extracted-fix' AND EXISTS (
            SELECT 1 FROM note_revisions r, json_each(r.content, '$.evidence') quoted
            WHERE r.note_id = notes.id AND quoted.value ->> 'conversation_id' {AMONG})"""
    return column(db, select, listed(uids)) if uids else []


def listed(values: Collection[object]) -> str:
    return json.encode(list(values)).decode()


def _within(
    db: Connection, filters: Filters, keys: tuple[str, ...] | None
) -> tuple[list[str], list[str], list[int]]:
    """The conversations wholly within, those partly within, and the notes."""
    typed = filters.project
    filters = replace(filters, project=None, keys=keys, with_excluded=True)
    # A session with nothing to show may still have a title and tool output.
    select = f"""WITH spans AS (
            SELECT ifnull(conversation_id, id) AS id, min(first_at) AS first, max(last_at) AS last
            FROM sessions GROUP BY 1
        ) SELECT uid, ifnull(first >= :since, true) AND ifnull(last <= :until, true)
        FROM spans JOIN sessions c USING (id)
        WHERE {replace(filters, since=None, until=None).on_conversations()}
            AND (:since IS NULL OR last >= :since) AND (:until IS NULL OR first <= :until)
        ORDER BY id"""
    found = named(db, select, filters.values())
    select = f"SELECT id FROM notes n WHERE {filters.on_notes()}"
    notes = [id for (id,) in named(db, select, filters.values())]
    if not found and not notes:
        if filters.since is None and filters.until is None:
            raise NotFound(f"Nothing is stored for the project {typed!r}. Check its name.")
        raise NotFound("Nothing is stored for those dates. `crystal conversations` shows what is.")
    inside = [uid for uid, is_inside in found if is_inside]
    return inside, [uid for uid, is_inside in found if not is_inside], notes
