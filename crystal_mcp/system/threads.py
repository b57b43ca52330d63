"""Long work off the event loop. A thread cannot be cancelled, so it is asked to stop."""

import asyncio
import threading
from collections.abc import Callable
from typing import TypeVar, TypeVarTuple

T = TypeVar("T")
Ts = TypeVarTuple("Ts")


async def stoppable(work: Callable[[*Ts, threading.Event], T], *arguments: *Ts) -> T:
    """`work` also gets an event, which is set once nobody waits for it."""
    stop = threading.Event()
    try:
        return await asyncio.to_thread(lambda: work(*arguments, stop))
    finally:
        stop.set()
