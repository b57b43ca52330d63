"""The background work. Every server offers to do it, and the one with the lock does."""

import asyncio
import gc
import logging
import time
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager, suppress
from operator import attrgetter

from crystal_mcp.api import Crystal
from crystal_mcp.errors import CrystalError, ModelError, StoreError
from crystal_mcp.interfaces.dashboard.hosting import Host
from crystal_mcp.interfaces.leader.activity import Activity
from crystal_mcp.interfaces.leader.watcher import Watcher
from crystal_mcp.interfaces.mcp.http import McpEndpoint
from crystal_mcp.interfaces.operations import OPERATIONS
from crystal_mcp.system import channel, pauses
from crystal_mcp.system.locks import holding

HANDOVER_SECONDS = 0.5
LOOK_SECONDS = 2
RETRY_SECONDS = 5
MODEL_RETRY_SECONDS = 120
CAP_RETRY_SECONDS = 300
SCRUB_RETRY_SECONDS = 120
REFRESH_SECONDS = 5
BACKUP_LOOK_SECONDS = 3600

Teller = Callable[[Exception | None], None]

log = logging.getLogger(__name__)


@asynccontextmanager
async def candidacy(crystal: Crystal) -> AsyncIterator[None]:
    gc.set_threshold(20_000)  # a server, unlike a command, lives long enough to gather garbage
    task = asyncio.create_task(_persist(lambda: _lead(crystal)))
    try:
        yield
    finally:
        task.cancel()
        with suppress(asyncio.CancelledError):
            await task


async def _lead(crystal: Crystal) -> None:
    folder, host = crystal.config.folder, Host(crystal, McpEndpoint)
    operations = {each.name: attrgetter(each.name)(crystal) for each in OPERATIONS}
    operations |= {"dashboard": host.address, "link": host.link}
    async with (
        holding(folder / "leader.lock", retry_seconds=HANDOVER_SECONDS),
        channel.listening(folder / channel.LEADER, operations),
        asyncio.TaskGroup() as tasks,
    ):
        crystal.leading = True
        pauses.end(folder, *pauses.WORKS)
        log.info("Leading: watching for new conversations.")
        watcher, activity = Watcher(crystal), Activity(crystal.config)
        tasks.create_task(_persist(host.run))
        tasks.create_task(_persist(watcher.run, _teller(crystal, "Importing has stopped.")))
        tasks.create_task(_persist(lambda: _back_up(crystal, watcher.caught_up)))
        tasks.create_task(_persist(activity.run))
        tasks.create_task(_persist(lambda: _embed(crystal, activity, watcher.caught_up)))
        tasks.create_task(_persist(lambda: _extract(crystal, activity, watcher.caught_up)))
        tasks.create_task(_persist(lambda: _summarize(crystal, activity)))
        tasks.create_task(_persist(crystal.sync.follow))
        tasks.create_task(_persist(lambda: _scrub(crystal, activity)))


async def _embed(crystal: Crystal, activity: Activity, imported: asyncio.Event) -> None:
    await imported.wait()  # keywords first
    with suppress(CrystalError):
        await crystal.searcher.warm_up()
    async for _ in activity.changes():
        try:
            await crystal.embedder.catch_up(background=True)
        except ModelError as error:
            log.warning("%s", error)
            await _until_settings_change(crystal, MODEL_RETRY_SECONDS)
        await asyncio.sleep(LOOK_SECONDS)


async def _extract(crystal: Crystal, activity: Activity, imported: asyncio.Event) -> None:
    await imported.wait()
    async for _ in activity.changes():
        await crystal.extract()


async def _back_up(crystal: Crystal, imported: asyncio.Event) -> None:
    await imported.wait()
    tell = _teller(crystal, "The daily backup failed.")
    while True:
        try:
            await crystal.back_up_if_due()
            tell(None)
        except (CrystalError, OSError) as error:
            log.error("%s", error)
            tell(error)
        await asyncio.sleep(BACKUP_LOOK_SECONDS)


async def _summarize(crystal: Crystal, activity: Activity) -> None:
    summaries, due = crystal.summaries, 0.0
    async for _ in activity.changes(REFRESH_SECONDS):
        if time.monotonic() >= due:
            due = time.monotonic() + REFRESH_SECONDS
            await summaries.request_due()
        await summaries.drain()
        if summaries.has_model and (await summaries.queue()).capped:
            await _until_settings_change(crystal, CAP_RETRY_SECONDS)


async def _scrub(crystal: Crystal, activity: Activity) -> None:
    async for _ in activity.changes():
        try:
            await crystal.scrub()
        except StoreError as error:  # each try on a full disk would fill it to the brim
            log.warning("%s", error)
            await asyncio.sleep(SCRUB_RETRY_SECONDS)


async def _until_settings_change(crystal: Crystal, seconds: int) -> None:
    settings = crystal.config.load()
    for _ in range(seconds):
        if crystal.config.load() == settings:
            await asyncio.sleep(1)


def _teller(crystal: Crystal, headline: str) -> Teller:
    """Nobody reads a server's log, so a failure that matters goes out with each search."""

    def tell(error: Exception | None) -> None:
        crystal.troubles.pop(headline, None)
        if error:
            crystal.troubles[headline] = f"{headline} {error}"

    return tell


async def _persist(work: Callable[[], Awaitable[None]], tell: Teller = lambda _: None) -> None:
    """A full disk or a broken setting may be mended at any time, and must not stop the server."""
    last = None
    while True:
        mended = asyncio.get_running_loop().call_later(RETRY_SECONDS, tell, None)
        try:
            await work()
        except Exception as error:
            if str(error) != last:
                log.error("%s", error, exc_info=not isinstance(error, CrystalError | OSError))
            last = str(error)
            tell(error)
        finally:
            mended.cancel()
        await asyncio.sleep(RETRY_SECONDS)
