"""The system's notices of changed files: prompt while a tool is writing, and cheap while none is.

watchfiles wakes at a fixed step to collect them. Its backend, unlike `awatch`, lets that vary.
"""

import asyncio
from collections.abc import AsyncGenerator, Iterable
from pathlib import Path

from watchfiles import Change
from watchfiles._rust_notify import RustNotify

BUSY_STEP_MS, IDLE_STEP_MS = 10, 80
BUSY_MS = 30_000
LONGEST_BATCH_MS = 50


async def under(paths: Iterable[Path], stop: asyncio.Event) -> AsyncGenerator[set[str]]:
    """The files that were written, a few at a time."""
    with RustNotify(
        list(map(str, paths)),
        debug=False,
        force_polling=False,
        poll_delay_ms=0,
        recursive=True,
        ignore_permission_denied=False,  # which would hide every failure to set a watch
    ) as backend:
        is_busy = False
        while not stop.is_set():
            step, timeout = (BUSY_STEP_MS, BUSY_MS) if is_busy else (IDLE_STEP_MS, 0)
            found = await asyncio.to_thread(backend.watch, LONGEST_BATCH_MS, step, timeout, stop)
            is_busy = isinstance(found, set)
            if isinstance(found, set):
                yield {path for kind, path in found if kind != Change.deleted}
