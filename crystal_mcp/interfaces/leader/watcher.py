"""Imports what the tools write, as they write it."""

import asyncio
import logging
import math
import os
import re
import time
from contextlib import aclosing, suppress
from pathlib import Path

from crystal_mcp.api import Crystal
from crystal_mcp.interfaces.leader import changes
from crystal_mcp.models import Import
from crystal_mcp.sources import enabled_sources
from crystal_mcp.sources.base import Source
from crystal_mcp.sources.reading import database
from crystal_mcp.system import pauses

LOOK_SECONDS = 2
# Some file systems, network ones among them, lose events or send none.
RESCAN_SECONDS = 300
RESCAN_SECONDS_WITHOUT_EVENTS = 5

FIRST_RETRY_SECONDS = 1
MOUNTS = Path("/proc/self/mounts")
# WSL's view of Windows, a virtual machine's of its host, and network shares.
WITHOUT_EVENTS = ("9p", "drvfs", "virtiofs", "vboxsf", "nfs", "cifs", "smb", "fuse.sshfs")

Places = dict[tuple[Source, Path], int]
"""Each source's existing files and folders, with the inode that tells if one is replaced."""

log = logging.getLogger(__name__)


class Watcher:
    def __init__(self, crystal: Crystal) -> None:
        self._crystal = crystal
        self._changed: set[Path] = set()
        self._revisions: dict[str, str] = {}
        self._wake = asyncio.Event()
        self.caught_up = asyncio.Event()

    async def run(self) -> None:
        while True:
            while self._is_paused():
                self.caught_up.set()  # what was read can be embedded meanwhile
                await asyncio.sleep(LOOK_SECONDS)
            places, stop = self._places(), asyncio.Event()
            listening = asyncio.create_task(self._listen(places, stop))
            try:
                await asyncio.sleep(0)  # watch first and scan second, or a write could fall between
                await self._follow(places, listening)
            finally:
                stop.set()  # cancelling would wait for the watching thread's time-out
                await asyncio.wait([listening])

    async def _follow(self, places: Places, listening: asyncio.Task[None]) -> None:
        """Returns when a folder appears or goes, the settings name others, or a pause begins."""
        excluded = self._crystal.config.load().excluded_projects
        silent, rescans = _without_events({path for _, path in places}), _Rescans()
        looked = time.monotonic()
        while not self._is_paused():
            changed, self._changed = self._changed, set()
            self._wake.clear()
            if time.monotonic() - looked > RESCAN_SECONDS_WITHOUT_EVENTS:
                changed |= {path for _, path in places} if listening.done() else silent
                looked = math.inf
            if rescans.is_due():
                rescans.done(await self._crystal.import_conversations())
                self.caught_up.set()
            elif changed:
                rescans.note(await self._import(changed, places))
            looked = min(looked, time.monotonic())  # from the end of a look, which may be slow
            with suppress(TimeoutError):
                async with asyncio.timeout(LOOK_SECONDS):
                    await self._wake.wait()
            if (
                self._places() != places
                or self._crystal.config.load().excluded_projects != excluded
            ):
                return

    async def _import(self, changed: set[Path], places: Places) -> Import:
        # Some systems report the path behind a link, which the store does not know it by.
        by_source = [
            (
                source,
                {place / path.relative_to(root) for path in changed if path.is_relative_to(root)},
            )
            for source, place in places
            for root in {place, place.resolve()}
        ]
        return await self._crystal.import_changed(by_source)

    async def _listen(self, places: Places, stop: asyncio.Event) -> None:
        if not places:
            await stop.wait()
            return
        try:
            async with aclosing(changes.under({path for _, path in places}, stop)) as written:
                async for paths in written:
                    self._changed.update(map(Path, filter(self._is_news, paths)))
                    if self._changed:
                        self._wake.set()
        except Exception as error:  # such as too many watches, or a name that is not UTF-8
            log.warning("Cannot watch for changes (%s), so looking every few seconds.", error)

    def _is_paused(self) -> bool:
        return pauses.holds(self._crystal.config.folder, "import")

    def _is_news(self, path: str) -> bool:
        """Merely opening a database touches the files beside it, and crystal itself does that."""
        if not path.endswith(database.WAL):
            return not path.endswith(database.SHARED_MEMORY)
        known = self._revisions.get(path)
        with suppress(OSError):
            self._revisions[path] = database.revision(Path(path.removesuffix(database.WAL)))
        return self._revisions.get(path) != known

    def _places(self) -> Places:
        places = {}
        for source, paths in enabled_sources(self._crystal.config):
            for path in paths:
                with suppress(OSError):
                    places[source, path] = path.stat().st_ino
        return places


class _Rescans:
    """When to look at everything. Releasing a lock sends no event, so a failure makes it sooner."""

    def __init__(self) -> None:
        self._due = -math.inf
        self._pause = RESCAN_SECONDS
        self._failed: set[str] = set()

    def is_due(self) -> bool:
        return time.monotonic() >= self._due

    def done(self, report: Import) -> None:
        self._failed &= {problem.path for problem in report.problems}
        self._pause = min(2 * self._pause, RESCAN_SECONDS) if self._failed else RESCAN_SECONDS
        self._due = time.monotonic() + self._pause
        self.note(report)

    def note(self, report: Import) -> None:
        if new := {problem.path for problem in report.problems} - self._failed:
            self._failed |= new
            self._pause = FIRST_RETRY_SECONDS
            self._due = min(self._due, time.monotonic() + self._pause)


def _without_events(places: set[Path]) -> set[Path]:
    try:
        mounts = [line.split() for line in MOUNTS.read_bytes().splitlines()]
    except OSError:  # macOS and Windows, which tell late of writes to a file that is kept open
        return places
    kinds = {Path(os.fsdecode(_unescaped(folder))): kind.decode() for _, folder, kind, *_ in mounts}

    def kind_of(path: Path) -> str:
        return next((kinds[folder] for folder in (path, *path.parents) if folder in kinds), "")

    return {place for place in places if kind_of(place.resolve()).startswith(WITHOUT_EVENTS)}


def _unescaped(folder: bytes) -> bytes:
    return re.sub(rb"\\([0-7]{3})", lambda octal: bytes([int(octal[1], 8)]), folder)
