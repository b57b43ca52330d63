"""The routes that answer with server-sent events."""

import asyncio
from collections.abc import AsyncGenerator

from crystal_mcp.api import Crystal
from crystal_mcp.models import Import

Events = AsyncGenerator[tuple[str, object]]
"""Each event's name and data."""

QUEUE_SECONDS = 1


async def importing(crystal: Crystal, source: str | None = None) -> Events:
    """Closing the stream stops the import. What it had read is kept."""
    reports: asyncio.Queue[Import | None] = asyncio.Queue()
    work = asyncio.create_task(crystal.import_conversations(None, source, reports.put_nowait))
    work.add_done_callback(lambda _: reports.put_nowait(None))
    try:
        while report := await reports.get():
            yield "progress", report
        yield "done", work.result()
    finally:
        work.cancel()


async def queue(crystal: Crystal) -> Events:
    while True:
        report = await crystal.summaries.queue()
        yield "status", report
        if not report.active:
            break
        await asyncio.sleep(QUEUE_SECONDS)
    yield "done", {"total": report.total, "completed": report.completed, "failed": report.failed}
