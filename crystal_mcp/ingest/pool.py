"""Shares work among workers, and keeps their processes from an import for its extraction.

Starting one, with its patterns and vocabulary, costs as much as reading several megabytes.
"""

import asyncio
from collections.abc import Awaitable, Callable
from contextlib import AsyncExitStack
from pathlib import Path
from typing import TYPE_CHECKING, Self

if TYPE_CHECKING:
    from crystal_mcp.ingest.workers import Worker


class WorkerPool:
    """Its processes start when they are first needed, and end with the `async with` block."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._idle: list[Worker] = []
        self._started = AsyncExitStack()

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self._end_processes()

    @property
    def has_processes(self) -> bool:
        return bool(self._idle)

    async def run(
        self, work: Callable[["Worker"], Awaitable[None]], count: int, *, in_processes: bool
    ) -> None:
        """Run `work` so many times at once, each with a worker of its own."""
        one = self._in_process if in_processes else self._in_thread
        try:
            async with asyncio.TaskGroup() as group:
                for _ in range(count):
                    group.create_task(one(work))
        except BaseException as failure:
            await (
                self._end_processes()
            )  # they may be in a job, and the caller's lock is about to go
            if isinstance(failure, ExceptionGroup):
                raise failure.exceptions[0] from None
            raise

    async def _in_thread(self, work: Callable[["Worker"], Awaitable[None]]) -> None:
        from crystal_mcp.ingest import workers

        async with workers.in_thread(self._folder) as worker:
            await work(worker)

    async def _in_process(self, work: Callable[["Worker"], Awaitable[None]]) -> None:
        from crystal_mcp.ingest import workers

        if self._idle:
            worker = self._idle.pop()
        else:
            worker = await self._started.enter_async_context(workers.in_process(self._folder))
        await work(worker)
        self._idle.append(worker)

    async def _end_processes(self) -> None:
        self._idle.clear()
        await self._started.aclose()
