"""Long work off the event loop. A thread cannot be cancelled, so it is asked to stop."""

import asyncio
import threading
from collections.abc import Callable
from concurrent.futures import Future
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


async def detached(work: Callable[[threading.Event], T]) -> T:
    """As `stoppable`, for a wait on the network, which must not keep the process from ending."""
    outcome, stop = Future[T](), threading.Event()
    outcome.set_running_or_notify_cancel()

    def run() -> None:
        try:
            outcome.set_result(work(stop))
        except Exception as error:
            outcome.set_exception(error)

    threading.Thread(target=run, daemon=True).start()
    try:
        return await asyncio.wrap_future(outcome)
    finally:
        stop.set()
