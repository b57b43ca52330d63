"""What ranking needs to know of every document, as arrays indexed by document id."""

import threading
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from crystal_mcp.store.db import Connection, one
from crystal_mcp.store.encoding import POSITION_BITS
from crystal_mcp.store.filters import Filters

Ids = NDArray[np.int64]
Scores = NDArray[np.float64]
Mask = NDArray[np.bool_]

_COLUMNS = """shown_as, note_id, derived_from, words, passages, length, embedded, started, ended,
    scripted"""
_WIDTH = _COLUMNS.count(",") + 1


class Catalog:
    def __init__(self, columns: Ids) -> None:
        self.columns = columns
        self.shown_as: Ids = columns[0]
        """A subagent is shown as its conversation, and a superseded note as its successor."""
        self.note_id, self.derived_from, self.words, self.passages, self.length = columns[1:6]
        self.embedded: Mask = columns[6] > 0
        self.started, self.ended = columns[7:9]
        self.scripted: Mask = columns[9][self.shown_as] > 0
        self.is_note: Mask = self.note_id > 0

    @cached_property
    def prose_size(self) -> Scores:
        """Relative to the average note or conversation, since notes are always much shorter."""
        size = self.zeros()
        for kind in self.is_note, ~self.is_note:
            size[kind] = _beside_average(self.words[kind])
        return size

    @cached_property
    def output_size(self) -> Scores:
        return _beside_average(self.length)

    def passing(self, db: Connection, filters: Filters) -> Mask:
        shown: Mask = self.shown_as > 0
        if filters.kind:
            shown &= self.is_note == (filters.kind == "note")
        if filters == Filters(kind=filters.kind):
            return shown
        selects = {
            "conversation": f"""SELECT id FROM sessions c
                WHERE conversation_id = id AND {filters.on_conversations()}""",
            "note": f"SELECT document_id AS id FROM notes n WHERE {filters.on_notes()}",
        }
        either = " UNION ALL ".join(
            s for kind, s in selects.items() if filters.kind in (None, kind)
        )
        ids = integers(db.execute(f"SELECT group_concat(id) FROM ({either})", filters.values()).get)
        return shown & np.isin(self.shown_as, ids)

    def of_notes(self, ids: list[int]) -> Mask:
        """These notes, and the ones that they have superseded."""
        return np.isin(self.note_id[self.shown_as], ids)

    def zeros(self) -> Scores:
        return np.zeros(len(self.shown_as))

    def best(self, rows: Ids, scores: Scores) -> tuple[Scores, Ids]:
        """For each document, the best score among its sorted rows, and the first row with it."""
        documents = rows >> POSITION_BITS
        best, best_rows = self.zeros(), np.zeros_like(self.shown_as)
        np.maximum.at(best, documents, scores)
        winners = rows[scores == best[documents]][::-1]
        best_rows[winners >> POSITION_BITS] = winners
        return best, best_rows


class CatalogCache:
    """Re-reads only the documents that changed. Reading all takes a millisecond a thousand."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._catalog, self._number = Catalog(np.zeros((_WIDTH, 1), np.int64)), 0

    def current(self, db: Connection) -> Catalog:
        with self._lock:
            changes = "FROM catalog_changes WHERE number > ?1"
            number, changed = one(
                db, f"SELECT max(number), group_concat(document_id) {changes}", self._number
            )
            if number:
                ids, old = integers(changed), self._catalog.columns
                columns = np.pad(old, ((0, 0), (0, max(ids.max() + 1 - old.shape[1], 0))))
                columns[:, ids] = 0
                select = f"""SELECT group_concat(concat_ws(',', id, {_COLUMNS})) FROM catalog
                    WHERE id IN (SELECT document_id {changes})"""
                fresh = integers(one(db, select, self._number)).reshape(-1, _WIDTH + 1).T
                columns[:, fresh[0]] = fresh[1:]
                self._catalog, self._number = Catalog(columns), number
            return self._catalog


def integers(listed: str | None) -> Ids:
    """Parses the result of `group_concat`. One string reaches Python ten times faster than rows."""
    return np.fromstring(listed or "", np.int64, sep=",")


def _beside_average(sizes: Ids) -> Scores:
    return np.asarray(sizes * np.count_nonzero(sizes) / max(sizes.sum(), 1), np.float64)
