"""Ranks in this process, which then holds the model, the catalog and the vectors' signs."""

from collections.abc import Callable
from itertools import islice
from typing import TypeVar

from crystal_mcp.errors import InvalidInput, ModelError
from crystal_mcp.models import Found
from crystal_mcp.search import abandoned, hits
from crystal_mcp.search.catalog import Catalog, CatalogCache
from crystal_mcp.search.embedding.embedder import Embedder
from crystal_mcp.search.keyword import TermCounts
from crystal_mcp.search.nearest import VectorSigns
from crystal_mcp.search.periods import Period
from crystal_mcp.search.query import Query
from crystal_mcp.search.rank import Ranker
from crystal_mcp.store.db import Connection, fact
from crystal_mcp.store.filters import Filters
from crystal_mcp.store.pool import Store

T = TypeVar("T")

NOTHING_PASSES = "Nothing stored passes these filters, whatever the query. Check them, or drop one."


class Searcher:
    def __init__(self, store: Store, embedder: Embedder) -> None:
        self._store, self._embedder = store, embedder
        self._catalogs, self._signs, self._counts = CatalogCache(), VectorSigns(), TermCounts()

    async def warm_up(self) -> None:
        """Load all that searches share, before anyone waits for it."""
        await self.with_ranker("warm up", lambda *_: None)
        await self._store.read(self._counts.learn_all)

    async def search(self, text: str, filters: Filters, limit: int, expand: bool) -> Found:
        def find(ranker: Ranker, notices: list[str]) -> Found:
            allowed = ranker.catalog.passing(ranker.db, filters)
            period = Period(ranker, filters)
            wanted = limit + period.count_reaching_outside(allowed)
            matches = ranker.best(allowed, wanted)
            if not allowed.any() and ranker.catalog.shown_as.any():
                notices.append(NOTHING_PASSES)
            matches = abandoned.add_matches(ranker, matches, allowed, wanted, self._counts)
            described = (
                period.confine(match, hits.describe(ranker.db, match, ranker.query))
                for match in matches
            )
            found = list(islice(filter(None, described), limit))
            found = hits.with_working_commands_first(ranker.db, found, ranker.query)
            found = hits.with_committers_first(ranker, found, allowed)[:limit]
            return Found(hits.expanded(ranker, found, allowed, limit) if expand else found, notices)

        return await self.with_ranker(text, find)

    async def with_ranker(
        self,
        text: str,
        work: Callable[[Ranker, list[str]], T],
        *,
        by_meaning: bool = True,
        folder: str | None = None,
    ) -> T:
        """`work` runs in one snapshot of the store, and is warned if vectors were missing.

        `folder` is where the question comes from, if that is not the caller's own folder.
        """
        query = Query(text)
        vector, problem = None, None
        try:
            if by_meaning and any(character.isalnum() for character in query.text):
                vector = await self._embedder.query(query.text, folder)
        except (ModelError, InvalidInput) as error:  # broken settings must not hide the memory
            problem = str(error)

        def run(db: Connection) -> T:
            catalog = self._catalogs.current(db)
            ranker = Ranker(db, query, vector, catalog, self._signs, self._counts)
            return work(ranker, self._notices(db, catalog, problem))

        return await self._store.read(run)

    def _notices(self, db: Connection, catalog: Catalog, problem: str | None) -> list[str]:
        try:
            plan = self._embedder.plan
            if not plan:
                return []
        except InvalidInput as error:
            return [f"Searched by keyword. {error}"]
        due = (catalog.shown_as > 0) & (catalog.is_note | plan.transcripts)
        share = catalog.embedded[due].mean() if due.any() else 1
        problem = problem or (fact(db, "vector_problem") if share < 1 else None)
        if problem:
            return [f"Searched by keyword. {problem}"]
        if share > 0.9:
            return []
        return [
            f"Searched mostly by keyword: {share:.0%} of the vectors are ready. "
            "A running server adds the rest, and so does `crystal embed`."
        ]
