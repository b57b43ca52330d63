"""Holds hits to the dates of a search.

Filters pass whole conversations, and one that was resumed months later passes for both periods.
Its hit must be a message of the period that was asked for.
"""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from crystal_mcp.models import Hit
from crystal_mcp.search.catalog import Mask
from crystal_mcp.search.rank import Match, Ranker
from crystal_mcp.search.snippets import best_stretch, snippet
from crystal_mcp.store import index
from crystal_mcp.store.db import column, one
from crystal_mcp.store.encoding import POSITION_BITS, row_id, span
from crystal_mcp.store.filters import Filters
from crystal_mcp.store.index import GROUP, Place
from crystal_mcp.text import times

PLACES_READ = 3
"""Of each index, in each session of a conversation."""


class Period:
    def __init__(self, ranker: Ranker, filters: Filters) -> None:
        self._ranker = ranker
        self._since = filters.since or 0
        self._until = filters.until or int(np.iinfo(np.int64).max)
        self._is_set = bool(filters.since or filters.until)

    def count_reaching_outside(self, allowed: Mask) -> int:
        """How many matches `confine` might drop. The search must rank that many more."""
        if not self._is_set:
            return 0
        catalog = self._ranker.catalog
        reaches_outside = (catalog.started < self._since) | (catalog.ended > self._until)
        return int(np.count_nonzero(allowed & reaches_outside & ~catalog.is_note))

    def confine(self, match: Match, hit: Hit) -> Hit | None:
        """The hit, moved to its best message of the period if need be. None if there is none."""
        at = times.recorded(hit.date)
        if match.note_id or at is None or self._since <= at <= self._until:
            return hit
        db, query = self._ranker.db, self._ranker.query
        sessions = np.flatnonzero(self._ranker.catalog.shown_as == match.document).tolist()
        candidates = [
            (best_stretch(text, query, match.literal)[0], session, position, text)
            for session in sessions
            for position, text in self._messages(session)
        ]
        score, session, position, text = max(candidates, default=(0, 0, 0, ""))
        if not score:
            return None
        said_at = one(db, "SELECT at FROM messages WHERE id = ?", row_id(session, position))
        subagent = "SELECT uid FROM sessions WHERE id = ? AND id != conversation_id"
        return replace(
            hit,
            snippet=snippet({position: text}, query, match.literal)[1],
            date=times.iso(said_at),
            position=position,
            subagent_id=one(db, subagent, session),
            abandoned=False,
        )

    def _messages(self, session: int) -> Iterator[tuple[int, str]]:
        """The positions and texts that have the best keywords, among those of the period."""
        ranker = self._ranker
        dated = "SELECT position FROM messages WHERE id BETWEEN ? AND ? AND at BETWEEN ? AND ?"
        positions = set(column(ranker.db, dated, *span(session), self._since, self._until))
        if not positions:
            return
        overlapping = """SELECT id FROM passages
            WHERE id BETWEEN ? AND ? AND last >= ? AND first <= ?"""
        passages = column(ranker.db, overlapping, *span(session), min(positions), max(positions))
        groups = [row_id(session, position // GROUP) for position in positions]
        for name, scores, rows in (
            ("prose", ranker.prose, passages),
            ("output", ranker.output, groups),
        ):
            own = np.flatnonzero(scores.rows >> POSITION_BITS == session)
            own = own[np.isin(scores.rows[own], rows)]
            for best in own[np.argsort(-scores.row_scores[own])][:PLACES_READ]:
                texts = index.read(ranker.db, Place(name, int(scores.rows[best])))
                yield from ((at, text) for at, text in texts.items() if at in positions)
