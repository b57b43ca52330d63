"""Works through the queue: in the leader, or in the command line when no server is up."""

import asyncio
import logging
from contextlib import aclosing

from crystal_mcp import usage
from crystal_mcp.config import Config
from crystal_mcp.errors import CrystalError, ModelError
from crystal_mcp.locks import holding
from crystal_mcp.store.pool import Store
from crystal_mcp.summaries import jobs
from crystal_mcp.summaries.jobs import Job
from crystal_mcp.summaries.writer import Writer

MOST_ATTEMPTS = 4
FIRST_WAIT_SECONDS = 1.0
LONGEST_WAIT_SECONDS = 3600
FAILURES_TO_GIVE_UP = 8
"""So many in a row mean a bad key or a dead service, not a bad conversation."""
LOOK_SECONDS = 0.25

log = logging.getLogger(__name__)


async def drain(config: Config, store: Store) -> None:
    """Returns when the queue is empty, the daily cap is reached, or no model is set."""
    async with holding(config.folder / "queue.lock", retry_seconds=LOOK_SECONDS):
        await store.write(jobs.recover)
        while config.load().llm.provider != "none" and await store.read(jobs.has_work):
            async with aclosing(Writer(config, store)) as writer:
                if await _Shift(config, store, writer).run() == "capped":
                    return


class _Shift:
    """The work done under one set of model settings."""

    def __init__(self, config: Config, store: Store, writer: Writer) -> None:
        self._config, self._store, self._writer = config, store, writer
        self._tasks: dict[asyncio.Task[None], int] = {}
        self._failures_in_a_row = 0
        self._capped = False

    async def run(self) -> str:
        store, settings = self._store, self._writer.settings
        try:
            while True:
                if not self._capped and self._config.load().llm == settings:
                    for job in await store.write(
                        jobs.claim, settings.concurrency - len(self._tasks)
                    ):
                        self._tasks[asyncio.create_task(self._attempt(job))] = job.id
                elif not self._tasks:
                    return "capped" if self._capped else "new settings"
                if self._tasks:
                    await self._wait()
                elif await store.read(jobs.has_work):
                    await asyncio.sleep(LOOK_SECONDS)
                else:
                    return "done"
        finally:
            for task in self._tasks:
                task.cancel()
            await asyncio.gather(*self._tasks, return_exceptions=True)

    async def _wait(self) -> None:
        done, _ = await asyncio.wait(
            self._tasks, timeout=LOOK_SECONDS, return_when=asyncio.FIRST_COMPLETED
        )
        for task in done:
            del self._tasks[task]
            if not task.cancelled():
                task.result()
        if not done:  # a job that was cancelled has lost its row
            wanted = await self._store.read(jobs.running)
            for task, id in self._tasks.items():
                if id not in wanted:
                    task.cancel()

    async def _attempt(self, job: Job) -> None:
        write = self._store.write
        try:
            if job.kind != "relate":
                next_step = await self._writer.summarize(job)
                self._failures_in_a_row = 0
                if not next_step:
                    return
                job = next_step
            await self._writer.relate(job.target)
            await write(jobs.complete, job)
            self._failures_in_a_row = 0
        except usage.CapReached as error:
            self._capped = True
            await write(jobs.postpone, job, str(error), 0, tried=False)
        except Exception as error:
            if not isinstance(error, CrystalError):
                log.exception("A job failed unexpectedly.")
            if isinstance(error, ModelError) and error.passing and job.attempts + 1 < MOST_ATTEMPTS:
                wait = min(error.wait or FIRST_WAIT_SECONDS * 2**job.attempts, LONGEST_WAIT_SECONDS)
                await write(jobs.postpone, job, str(error), wait, tried=True)
            else:
                self._failures_in_a_row += 1
                hopeless = self._failures_in_a_row >= FAILURES_TO_GIVE_UP
                await write(jobs.fail, job, str(error) or repr(error), and_the_rest=hopeless)
