"""Runs a search in this process, which then holds the model and the vectors' signs."""

from crystal_mcp.embedding.embedder import Embedder
from crystal_mcp.errors import ModelError
from crystal_mcp.models import Found
from crystal_mcp.search import hits
from crystal_mcp.search.filters import Filters
from crystal_mcp.search.nearest import Signs
from crystal_mcp.search.query import Query
from crystal_mcp.search.rank import rank
from crystal_mcp.store.db import Connection, fact
from crystal_mcp.store.pool import Store


class Searcher:
    def __init__(self, store: Store, embedder: Embedder) -> None:
        self._store, self._embedder = store, embedder
        self._signs = Signs()

    async def search(self, text: str, filters: Filters, limit: int) -> Found:
        query = Query(text)
        vector, problem = None, None
        try:
            if any(character.isalnum() for character in query.text):
                vector = await self._embedder.query(query.text)
        except ModelError as error:
            problem = str(error)

        def run(db: Connection) -> Found:
            ranking = rank(db, query, filters, limit, vector, self._signs)
            found = [hits.describe(db, match, query) for match in ranking.matches]
            share = ranking.embedded_share
            if not self._embedder.name or (share == 1 and not problem):
                return Found(found, [])
            return Found(found, [_notice(problem or fact(db, "vector_problem"), share)])

        return await self._store.read(run)


def _notice(problem: str | None, embedded_share: float) -> str:
    if problem:
        return f"Searched by keyword. {problem}"
    how = f"{int(embedded_share * 100)}% of conversations have" if embedded_share else "nothing has"
    return (
        f"Searched mostly by keyword: {how} vectors yet. "
        "A running server adds them, and so does `crystal embed`."
    )
