"""The documents that a search may return, as arrays indexed by document id."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from crystal_mcp.search.filters import Filters
from crystal_mcp.store.db import Connection, one
from crystal_mcp.store.encoding import POSITION_BITS

Ids = NDArray[np.int64]
Scores = NDArray[np.float64]


@dataclass(frozen=True)
class Catalog:
    result: Ids
    """The document that a match is shown as: a subagent's is its parent. 0 if filtered out."""
    words: Ids
    length: Ids
    embedded: Ids
    started: Ids
    ended: Ids
    documents: int
    passages: int
    total_words: int
    total_length: int

    @classmethod
    def load(cls, db: Connection, filters: Filters) -> "Catalog":
        size, *totals = one(
            db,
            """SELECT coalesce(max(id), 0) + 1, count(nullif(length, 0)),
            total(passages), total(words), total(length) FROM documents""",
        )
        listed = db.execute(
            f"""SELECT group_concat(concat_ws(',', s.id, c.id, words, length,
                embedded AND stale_from IS NULL, ifnull(s.first_at, 0), ifnull(s.last_at, 0)))
            FROM sessions s CROSS JOIN documents d ON d.id = s.id
            CROSS JOIN sessions c ON c.id = s.conversation_id
            WHERE s.repeated_in IS NULL AND {filters.on_conversations()}""",
            vars(filters),
        ).get
        ids, *values = integers(listed).reshape(-1, 7).T
        columns = np.zeros((6, size), np.int64)
        columns[:, ids] = values
        return cls(*columns, *(max(int(total), 1) for total in totals))

    def allows(self, rows: Ids) -> NDArray[np.bool_]:
        return np.asarray(self.result[rows >> POSITION_BITS] > 0)

    def zeros(self) -> Scores:
        return np.zeros(len(self.result))

    def best(self, rows: Ids, scores: Scores) -> tuple[Scores, Ids]:
        """For each document, the best score among its rows, and the earliest row to have it."""
        documents = rows >> POSITION_BITS
        best, best_rows = self.zeros(), np.zeros_like(self.result)
        np.maximum.at(best, documents, scores)
        winners = np.sort(rows[scores == best[documents]])[::-1]
        best_rows[winners >> POSITION_BITS] = winners
        return best * (self.result > 0), best_rows


def integers(listed: str | None) -> Ids:
    """What `group_concat` made. One string crosses into Python ten times faster than rows."""
    return np.fromstring(listed or "", np.int64, sep=",")
