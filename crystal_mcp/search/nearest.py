"""Finds the passages nearest in meaning.

Only the signs of each vector stay in memory. They pick a shortlist, and sqlite-vec then
computes the true cosines of that. Scanning all the vectors would be ten times slower.
"""

import threading
from collections.abc import Sequence

import numpy as np
from msgspec import json
from numpy.typing import NDArray

from crystal_mcp.search.catalog import Catalog, Ids, Mask, Scores
from crystal_mcp.store.db import Connection, fact, rows
from crystal_mcp.store.encoding import POSITION_BITS

SHORTLIST = 200
PER_CANDIDATE = 4
ROWS_AT_ONCE = 20_000


class Signs:
    """Follows the `vectors` table. A deleted row may linger here, and drops out when rescored."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._epoch, self._last_id = None, 0
        self._passages: Ids = np.zeros(0, np.int64)
        self._signs: NDArray[np.uint64] = np.zeros((0, 0), np.uint64)

    def nearest_first(self, db: Connection, query: bytes) -> Ids:
        """Every passage that has a vector, roughly in order."""
        passages, signs = self._current(db)
        distances = np.zeros(len(passages), np.uint16)
        for stored, asked in zip(signs, _signs([query]), strict=False):
            distances += np.bitwise_count(stored ^ asked)
        return passages[np.argsort(distances, kind="stable")]

    def _current(self, db: Connection) -> tuple[Ids, NDArray[np.uint64]]:
        newer = "SELECT id, passage_id, vector FROM vectors WHERE id > ? ORDER BY id LIMIT ?"
        with self._lock:
            if (epoch := fact(db, "vector_epoch")) != self._epoch:
                self._epoch, self._last_id = epoch, 0
                self._passages, self._signs = self._passages[:0], self._signs[:0]
            while added := rows(db, newer, self._last_id, ROWS_AT_ONCE):
                ids, passages, vectors = zip(*added, strict=True)
                signs = _signs(vectors)
                self._signs = np.hstack([self._signs, signs]) if self._last_id else signs
                self._passages = np.append(self._passages, passages)
                self._last_id = ids[-1]
            return self._passages, self._signs


def cosines(
    db: Connection, query: bytes, ordered: Ids, catalog: Catalog, allowed: Mask, candidates: Ids
) -> tuple[Scores, Ids]:
    """The best cosine and its passage, for the nearest documents and for each of `candidates`."""
    # Another search may have loaded the vectors of a document that this catalog predates.
    documents = np.minimum(ordered >> POSITION_BITS, len(allowed))
    shortlist = ordered[np.append(allowed, False)[documents]][:SHORTLIST]

    is_candidate = np.zeros(len(allowed) + 1, np.bool_)
    is_candidate[candidates] = True
    theirs = ordered[is_candidate[documents]]
    theirs = theirs[np.argsort(theirs >> POSITION_BITS, kind="stable")]
    owners = theirs >> POSITION_BITS
    nearest_own = theirs[np.arange(len(theirs)) - np.searchsorted(owners, owners) < PER_CANDIDATE]

    chosen = np.union1d(shortlist, nearest_own)
    return catalog.best(*_scored(db, "vectors", "passage_id", chosen, query))


def with_centres(db: Connection, query: bytes, cosine: Scores) -> Scores:
    """A document about the query throughout beats one that touches on it once."""
    documents, of_centres = _scored(db, "centres", "document_id", np.flatnonzero(cosine), query)
    blended = cosine.copy()
    blended[documents] = (cosine[documents] + of_centres) / 2
    return blended


def _scored(db: Connection, table: str, key: str, ids: Ids, query: bytes) -> tuple[Ids, Scores]:
    scored = rows(
        db,
        f"""SELECT {key}, 1 - ifnull(vec_distance_cosine(vec_int8(vector), vec_int8(?1)), 1)
        FROM json_each(?2) CROSS JOIN {table} ON {key} = value WHERE length(vector) = length(?1)""",
        query,
        json.encode(ids.tolist()).decode(),
    )
    return np.array([id for id, _ in scored], np.int64), np.array([cosine for _, cosine in scored])


def _signs(vectors: Sequence[bytes]) -> NDArray[np.uint64]:
    """One row for each 64 dimensions, which is the layout that NumPy scans fastest."""
    bits = np.packbits(np.frombuffer(b"".join(vectors), np.int8).reshape(len(vectors), -1) > 0, 1)
    padded = np.pad(bits, ((0, 0), (0, -bits.shape[1] % 8)))
    return np.ascontiguousarray(padded.view(np.uint64).T)
