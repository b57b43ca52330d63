"""Runs jobs off the event loop: a small import in a thread, a large one in processes.

Each process parses, redacts, writes and indexes by itself, so no text crosses a pipe. Unlike
a `multiprocessing` worker it ends with its parent, even a killed one, and needs no helper.
"""

import asyncio
import gc
import os
import pickle
import queue
import signal
import sys
import threading
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager, suppress
from pathlib import Path

from crystal_mcp.errors import CrystalError
from crystal_mcp.ingest.job import Job, JobResult, run
from crystal_mcp.system import threads
from crystal_mcp.system.streams import take_standard_streams

Worker = Callable[[Job], Awaitable[JobResult]]


@asynccontextmanager
async def in_thread(folder: Path) -> AsyncIterator[Worker]:
    yield lambda job: threads.stoppable(run, folder, job)


@asynccontextmanager
async def in_process(folder: Path) -> AsyncIterator[Worker]:
    # -P: the working directory is the user's project, whose modules must not shadow ours.
    process = await asyncio.create_subprocess_exec(
        *(sys.executable, "-P", "-c", f"from {__name__} import serve; serve()"),
        stdin=asyncio.subprocess.PIPE,
        stdout=asyncio.subprocess.PIPE,
        # Or Ctrl-C would reach it before it can ignore that. A new session would also get its own
        # share of the processors on Linux, whatever its priority.
        process_group=0,
    )

    async def work(job: Job) -> JobResult:
        assert process.stdin and process.stdout
        process.stdin.write(pickle.dumps((folder, job)))
        try:
            size = int.from_bytes(await process.stdout.readexactly(4))
            answer: JobResult | CrystalError = pickle.loads(await process.stdout.readexactly(size))
        except asyncio.IncompleteReadError:
            raise CrystalError(
                "An import process died, perhaps for lack of memory. What was read is kept; "
                "run `crystal import` to carry on."
            ) from None
        if isinstance(answer, CrystalError):
            raise answer
        return answer

    try:
        yield work
    finally:
        with suppress(ProcessLookupError):
            process.kill()
        await process.communicate(b"")


def serve() -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # the parent decides what Ctrl-C stops
    if sys.platform != "win32":
        os.nice(10)  # searches, and the user's own work, go first
    gc.freeze()
    gc.set_threshold(100_000)  # a job makes millions of objects, and no cycles
    from_parent, to_parent = take_standard_streams()
    requests: queue.SimpleQueue[tuple[Path, Job]] = queue.SimpleQueue()

    def listen() -> None:
        try:
            while True:
                requests.put(pickle.load(from_parent))
        finally:
            os._exit(0)

    threading.Thread(target=listen, daemon=True).start()
    while True:
        try:
            answer = pickle.dumps(run(*requests.get(), threading.Event()))
        except CrystalError as error:
            answer = pickle.dumps(error)
        to_parent.write(len(answer).to_bytes(4) + answer)
        to_parent.flush()
