"""Imports what the tools write, as they write it."""

import asyncio
import logging
import time
from contextlib import aclosing, suppress
from pathlib import Path

from watchfiles import Change, awatch

from crystal_mcp.api import Crystal
from crystal_mcp.ingest import importer, plan
from crystal_mcp.sources import enabled_sources
from crystal_mcp.sources.base import Source

LOOK_SECONDS = 1
# Some file systems, network ones among them, lose events or send none.
RESCAN_SECONDS = 300
RESCAN_SECONDS_WITHOUT_EVENTS = 5

Places = dict[Path, tuple[Source, int]]
"""Each existing file or folder, with its source and its inode, which tells if it is replaced."""

log = logging.getLogger(__name__)


class Watcher:
    def __init__(self, crystal: Crystal) -> None:
        self._crystal = crystal
        self._changed: set[Path] = set()
        self._wake = asyncio.Event()
        self.caught_up = asyncio.Event()

    async def run(self) -> None:
        while True:
            places, stop = self._places(), asyncio.Event()
            listening = asyncio.create_task(self._listen(places, stop))
            try:
                await asyncio.sleep(0)  # watch first and scan second, or a write could fall between
                await self._follow(places, listening)
            finally:
                stop.set()  # cancelling would wait for the watching thread's time-out
                await asyncio.wait([listening])

    async def _follow(self, places: Places, listening: asyncio.Task[None]) -> None:
        """Returns when a folder appears or goes, or the settings name others."""
        scanned, excluded = -float("inf"), self._crystal.config.load().excluded_projects
        while True:
            period = RESCAN_SECONDS_WITHOUT_EVENTS if listening.done() else RESCAN_SECONDS
            changed, self._changed = self._changed, set()
            self._wake.clear()
            if time.monotonic() - scanned > period:
                await self._crystal.import_conversations()
                scanned = time.monotonic()
                self.caught_up.set()
            elif changed:
                await self._import(changed, places)
            with suppress(TimeoutError):
                await asyncio.wait_for(self._wake.wait(), LOOK_SECONDS)
            if (
                self._places() != places
                or self._crystal.config.load().excluded_projects != excluded
            ):
                return

    async def _import(self, changed: set[Path], places: Places) -> None:
        # Some systems report the path behind a link, which the store does not know it by.
        by_source = [
            (
                source,
                {place / path.relative_to(root) for path in changed if path.is_relative_to(root)},
            )
            for place, (source, _) in places.items()
            for root in {place, place.resolve()}
        ]
        await importer.run(
            self._crystal.config, self._crystal.store, lambda db: plan.for_places(db, by_source)
        )

    async def _listen(self, places: Places, stop: asyncio.Event) -> None:
        if not places:
            await stop.wait()
            return
        watch = awatch(
            *places,
            watch_filter=None,
            debounce=100,
            step=20,
            stop_event=stop,
            rust_timeout=0,
            ignore_permission_denied=True,
        )
        try:
            async with aclosing(watch):
                async for changes in watch:
                    self._changed.update(Path(p) for kind, p in changes if kind != Change.deleted)
                    self._wake.set()
        except Exception as error:  # such as too many watches, or a name that is not UTF-8
            log.warning("Cannot watch for changes (%s), so looking every few seconds.", error)

    def _places(self) -> Places:
        places = {}
        for source, paths in enabled_sources(self._crystal.config):
            for path in paths:
                with suppress(OSError):
                    places[path] = source, path.stat().st_ino
        return places
