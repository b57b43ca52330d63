"""Leads extraction, which follows an import under a lock of its own and so never holds one up."""

import asyncio
import os
from collections import deque
from collections.abc import Iterator, Sequence

from crystal_mcp.config import Config
from crystal_mcp.extract import queue
from crystal_mcp.extract.queue import Waiting
from crystal_mcp.store.pool import Store

LOCK = "extraction.lock"
JOB_MESSAGES = 10_000
AFTER_IMPORT = 50_000
"""How many messages an import waits for. A server or `crystal embed` does the older rest."""
WORTH_PROCESSES = 50_000
WORTH_A_PROCESS_IN_A_SERVER = 1_000
"""A thread would compete with the server's searches for the interpreter."""
MOST_PROCESSES = 4


async def after_import(config: Config, store: Store, *, had_news: bool) -> None:
    """An import that read nothing stays quick, however much is waiting."""
    waiting = await _waiting(config, store)
    if had_news or _size(waiting) <= AFTER_IMPORT:
        await _extract(config, store, next(_batches(waiting, AFTER_IMPORT), []), in_server=False)


async def catch_up(config: Config, store: Store, *, in_server: bool) -> None:
    """Returns once nothing waits. A server looks again between jobs, so an append goes first."""
    while waiting := await _waiting(config, store):
        if in_server:
            waiting = next(_batches(waiting, AFTER_IMPORT))
        await _extract(config, store, waiting, in_server=in_server)


async def _waiting(config: Config, store: Store) -> list[Waiting]:
    if await store.read(queue.are_rules_new):
        await store.write(queue.adopt_rules)
    return await store.read(queue.waiting)


async def _extract(
    config: Config, store: Store, waiting: Sequence[Waiting], *, in_server: bool
) -> None:
    if not waiting:
        return
    from crystal_mcp.ingest import workers
    from crystal_mcp.ingest.job import Job
    from crystal_mcp.system.locks import holding

    jobs = deque(
        Job(unextracted=[each.session for each in batch])
        for batch in _batches(waiting, JOB_MESSAGES)
    )
    is_large = _size(waiting) > (WORTH_A_PROCESS_IN_A_SERVER if in_server else WORTH_PROCESSES)
    count = min(os.cpu_count() or 1, MOST_PROCESSES) if is_large and not in_server else 1

    async def work() -> None:
        async with (workers.in_process if is_large else workers.in_thread)(store.folder) as worker:
            while jobs:
                await worker(jobs.popleft())

    async with holding(store.folder / LOCK, retry_seconds=0.05):
        try:
            async with asyncio.TaskGroup() as group:
                for _ in range(count):
                    group.create_task(work())
        except ExceptionGroup as failures:
            raise failures.exceptions[0] from None


def _batches(waiting: Sequence[Waiting], messages: int) -> Iterator[list[Waiting]]:
    batch: list[Waiting] = []
    size = 0
    for session in waiting:
        batch.append(session)
        size += session.messages
        if size >= messages:
            yield batch
            batch, size = [], 0
    if batch:
        yield batch


def _size(waiting: Sequence[Waiting]) -> int:
    return sum(session.messages for session in waiting)
