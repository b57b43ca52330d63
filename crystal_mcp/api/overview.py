"""The store at a glance: when there was work, on which projects, and how the notes connect."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import date
from pathlib import Path
from typing import TYPE_CHECKING

from crystal_mcp.api.memory import GIT_SECONDS
from crystal_mcp.memory.validity import checking
from crystal_mcp.models import Conversation, OutcomeType
from crystal_mcp.models.memory import Validity
from crystal_mcp.models.projects import ProjectSummary
from crystal_mcp.notes import reading
from crystal_mcp.notes.relations import Edge
from crystal_mcp.store import conversations
from crystal_mcp.store.db import Connection, column, json_list, one, rows
from crystal_mcp.store.filters import SAID_IN, Filters
from crystal_mcp.store.projects import listing, shown_name
from crystal_mcp.text.values import well_formed

if TYPE_CHECKING:
    from crystal_mcp.api import Crystal

MOST_NODES = 2000

_Extent = tuple[int, int, int]
"""A conversation's id, last time and number of messages."""


@dataclass(frozen=True)
class Point:
    id: int
    title: str
    outcome: OutcomeType | None
    links: int
    is_found: bool


@dataclass(frozen=True)
class Network:
    nodes: list[Point]
    """Those that were found first, then the best connected."""
    edges: list[Edge]
    total: int
    """The notes that pass the filters, drawn or not."""


class Overview:
    def __init__(self, crystal: "Crystal") -> None:
        self._store = crystal.store
        self._active_days: dict[_Extent, list[str]] = {}

    async def activity(self) -> dict[date, int]:
        """For each local day, how many conversations a filter for that day lists."""
        return await self._store.read(_activity, self._active_days)

    async def projects(self) -> list[str]:
        return await self._store.read(_projects)

    async def recent_projects(self, limit: int) -> list[ProjectSummary]:
        """As last seen. Unlike `Projects.all` it looks at no folder, so it can be asked often."""
        return (await self._store.read(listing.summaries))[:limit]

    async def parent(self, id: str) -> Conversation | None:
        return await self._store.read(_parent, id)

    async def network(
        self, filters: Filters, types: Sequence[str] = (), confidence: float = 0, text: str = ""
    ) -> Network:
        """`types` and `confidence` choose links, and leave out the notes that have no such link.

        `text` finds notes, which are shown with those that they link to.
        """
        return await self._store.read(_network, filters, types, confidence, well_formed(text))

    async def validity(self, id: int) -> Validity:
        """Whether a note still holds, in the folder where it was learnt."""
        note = await self._store.read(reading.get, id)
        if not note.project_dir:
            return checking.NOT_CHECKED
        claim = await self._store.read(checking.claim_of, note)
        return (await checking.check(Path(note.project_dir), [claim], GIT_SECONDS))[0]


def _activity(db: Connection, known: dict[_Extent, list[str]]) -> dict[date, int]:
    """Only a conversation that ran over several days has its messages read, and only once."""
    day_of = "date({} / 1000, 'unixepoch', 'localtime')".format
    select = f"""SELECT id, last_at, message_count, {day_of("first_at")}, {day_of("last_at")}
        FROM shown_sessions WHERE conversation_id = id AND last_at IS NOT NULL"""
    days_with_messages = f"""SELECT DISTINCT {day_of("said.at")} FROM sessions c, messages said
        WHERE c.id = ? AND {SAID_IN} AND said.at IS NOT NULL"""
    counts: Counter[str] = Counter()
    for id, last_at, messages, first_day, last_day in rows(db, select):
        days = {first_day or last_day, last_day}
        if len(days) > 1:
            extent = id, last_at, messages
            if extent not in known:
                known[extent] = column(db, days_with_messages, id)
            days.update(known[extent])
        counts.update(days)
    return {date.fromisoformat(day): count for day, count in counts.items()}


def _projects(db: Connection) -> list[str]:
    # One note for each key, by the index, rather than a walk through every note.
    select = f"""SELECT name FROM (
            SELECT {shown_name("c")} AS name FROM shown_sessions c WHERE conversation_id = id
            UNION SELECT {shown_name("n")} FROM notes n
            WHERE id IN (SELECT max(id) FROM shown_notes GROUP BY project_key)
        ) WHERE name > '' ORDER BY name COLLATE NOCASE"""
    return column(db, select)


def _parent(db: Connection, uid: str) -> Conversation | None:
    """The conversation that a subagent worked for."""
    select = "SELECT conversation_id FROM sessions WHERE id = ? AND id != conversation_id"
    id = one(db, select, conversations.resolve(db, uid))
    return conversations.by_id(db, id) if id else None


def _network(
    db: Connection, filters: Filters, types: Sequence[str], confidence: float, text: str
) -> Network:
    """As many notes as can be drawn smoothly: the best connected, then the newest."""
    passing = f"SELECT id FROM notes n WHERE {reading.CURRENT} AND {filters.on_notes()}"
    ids = {id for (id,) in db.execute(passing, filters.values())}
    sure = "SELECT source_id, target_id, type, confidence FROM relations WHERE confidence >= ?"
    edges = [
        edge
        for edge in rows(db, sure, confidence)
        if edge[0] in ids and edge[1] in ids and (not types or edge[2] in types)
    ]
    links = Counter(id for edge in edges for id in edge[:2])
    if types or confidence:
        ids = set(links)
    found: set[int] = set()
    if text:
        has_text, values = reading.matching(text)
        found = ids & {
            id for (id,) in db.execute(f"SELECT id FROM notes n WHERE {has_text}", values)
        }
        ids = found | {id for edge in edges if found & set(edge[:2]) for id in edge[:2]}
    drawn = sorted(ids, key=lambda id: (id in found, links[id], id), reverse=True)[:MOST_NODES]
    described = """SELECT n.id, title, content ->> 'outcome_type'
        FROM json_each(?) CROSS JOIN notes n ON n.id = value ORDER BY key"""
    nodes = {
        id: Point(id, title, outcome, links[id], id in found)
        for id, title, outcome in rows(db, described, json_list(drawn))
    }
    between = [Edge(*edge) for edge in edges if edge[0] in nodes and edge[1] in nodes]
    return Network(list(nodes.values()), between, len(ids))
