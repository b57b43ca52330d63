"""Crystal's operations. The MCP server and the command line only translate and format them."""

from collections.abc import Callable, Mapping
from contextlib import suppress
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

from crystal_mcp import channel, conversations
from crystal_mcp.config import Config
from crystal_mcp.errors import InvalidInput
from crystal_mcp.models import Conversation, Found, Import, Page, Status, Transcript, Vectors
from crystal_mcp.search.filters import Filters
from crystal_mcp.sources import enabled_sources, source_named
from crystal_mcp.sources.values import well_formed
from crystal_mcp.store.db import Connection, set_fact
from crystal_mcp.store.pool import Store

if TYPE_CHECKING:
    from crystal_mcp.embedding.embedder import Embedder
    from crystal_mcp.search.searcher import Searcher

MOST_HITS = 50
LONGEST_PAGE = 100


class Crystal:
    """One data folder. Heavy modules load on first use, since most commands need few of them."""

    def __init__(self, config: Config, *, serving: bool = False) -> None:
        self.config = config
        self.store = Store(config.folder)
        self.serving = serving
        self.leading = False

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.store.close()

    @cached_property
    def embedder(self) -> "Embedder":
        from crystal_mcp.embedding.embedder import Embedder

        return Embedder(self.config, self.store)

    @cached_property
    def searcher(self) -> "Searcher":
        from crystal_mcp.search.searcher import Searcher

        return Searcher(self.store, self.embedder)

    async def search(self, query: str, filters: Filters | None = None, limit: int = 10) -> Found:
        """The best matches for any text, one for each conversation."""
        query, filters = well_formed(query), filters or Filters()
        if not query.strip():
            raise InvalidInput("The query is empty. Give some words, a name or an error message.")
        limit = _bounded("limit", limit, 1, MOST_HITS)
        arguments = {"query": query, "filters": filters, "limit": limit}
        if not self.leading:  # the leader has the model loaded already
            with suppress(channel.Unreachable):
                leader = self.config.folder / channel.LEADER
                return await channel.ask(leader, "search", arguments, Found)
        from crystal_mcp import status

        notices = await self.store.read(status.notices, server=self.serving)
        found = await self.searcher.search(query, filters, limit)
        return Found(found.hits, notices + found.notices)

    async def conversations(
        self,
        filters: Filters | None = None,
        *,
        text: str | None = None,
        status: str | None = None,
        offset: int = 0,
        limit: int = 50,
    ) -> Page[Conversation]:
        """Main sessions, latest activity first."""
        return await self.store.read(
            conversations.page,
            filters or Filters(),
            well_formed(text) if text else None,
            status.lower() if status else None,
            _bounded("offset", offset, 0),
            _bounded("limit", limit, 1, LONGEST_PAGE),
        )

    async def conversation(
        self, id: str, *, position: int = 0, before: int = 0, limit: int | None = None
    ) -> Transcript:
        """A conversation with its messages: all, or `limit` from `before` ahead of `position`."""
        return await self.store.read(
            conversations.transcript,
            well_formed(id),
            _bounded("position", position, 0),
            _bounded("before", before, 0),
            None if limit is None else _bounded("limit", limit, 1),
        )

    async def import_conversations(
        self,
        path: Path | None = None,
        source: str | None = None,
        progress: Callable[[Import], None] | None = None,
    ) -> Import:
        """Read what is new, in `path` or else wherever the tools keep their history."""
        from crystal_mcp.ingest import importer, plan

        only = source_named(source) if source else None
        if path:
            named = path.expanduser().absolute()
            return await importer.run(
                self.store, lambda db: plan.for_path(db, named, only), progress
            )
        places = [pair for pair in enabled_sources(self.config) if only in (None, pair[0])]
        if only and not places:
            raise InvalidInput(f"{only.name} is turned off. Add it to the setting enabledSources.")
        return await importer.run(self.store, lambda db: plan.for_places(db, places), progress)

    async def embed(self, progress: Callable[[int], None] | None = None) -> Vectors:
        """Finish all pending vectors, on every core."""
        if not self.embedder.name:
            raise InvalidInput(
                "Search by meaning is off. Run `crystal config set embedding.provider local`."
            )
        await self.embedder.catch_up(background=False, progress=progress)
        return (await self.status()).vectors

    async def reindex(self, progress: Callable[[Import], None] | None = None) -> Import:
        """Rebuild the keyword indexes from the store alone, and queue every vector again."""
        from crystal_mcp.ingest import importer, plan
        from crystal_mcp.search import index, vectors

        def clear(db: Connection) -> None:
            index.clear(db)
            vectors.start_over(db)
            set_fact(db, "importing", 1)

        await self.store.write(clear)
        return await importer.run(self.store, lambda _: plan.Plan(), progress)

    async def settings(self) -> dict[str, Any]:
        from crystal_mcp import settings

        return await self.store.read(settings.view, self.config)

    async def change_settings(
        self, changes: Mapping[str, str | None], *, confirm: bool = False
    ) -> dict[str, Any]:
        """Save values by dotted key. None restores the default."""
        from crystal_mcp import settings

        # As a write, so that two processes cannot lose each other's change.
        await self.store.write(settings.change, self.config, changes, confirm)
        return await self.settings()

    async def status(self) -> Status:
        from crystal_mcp import status

        server = self.serving or bool(await channel.pid_behind(self.config.folder / channel.LEADER))
        return await self.store.read(status.report, self.config, self.embedder.name, server=server)


def _bounded(name: str, value: int, least: int, cap: int = 2**31) -> int:
    if value < least:
        raise InvalidInput(f"`{name}` must be at least {least}, not {value}.")
    return min(value, cap)
