"""`crystal hook`: a client's event on standard input, and context for its model on standard output.

It stands in the way of every prompt, so it is quick, and whatever goes wrong it exits with 0
and says nothing. The failure is left in the data folder, where `crystal doctor` finds it.

A leader is sent the event as it came, so that all the rest is loaded only when there is none.
"""

import json
import os
import sys
import threading
from collections.abc import Awaitable, Callable
from contextlib import suppress
from typing import TYPE_CHECKING

from crystal_mcp.system import calling
from crystal_mcp.system.files import PREFIX, data_folder, write_private

if TYPE_CHECKING:
    from crystal_mcp.models.hooks import Moment

FAILURE_FILE = "hook-failure.json"
SECONDS = 3


def main(data_dir: str | None = None) -> None:
    if data_dir:
        os.environ[PREFIX + "DATA_DIR"] = data_dir
    timer = threading.Timer(SECONDS, _give_up, [f"It took more than {SECONDS} seconds."])
    timer.daemon = True
    timer.start()
    try:
        received = sys.stdin.buffer.read()
        event = received.decode(json.detect_encoding(received), "surrogatepass")
        answer = None
        if not _has_own_exclusions():
            answer = calling.leaders_answer("hook", {"event": event})
        if answer is None:
            import asyncio

            answer = asyncio.run(reply(event, _advise))
        if answer:
            print(answer, flush=True)
    except Exception as error:
        _give_up(f"{type(error).__name__}: {error}")
    os._exit(0)  # tidying up the modules would keep the prompt waiting


async def reply(event_json: str, advise: Callable[["Moment"], Awaitable[str]]) -> str:
    """What to print for an event. Empty if there is nothing to say."""
    from crystal_mcp.interfaces.clients import events

    event = json.loads(event_json)
    moment = events.moment_of(event)
    advice = await advise(moment) if moment else ""
    return json.dumps(events.reply_to(event, advice)) if advice else ""


def _has_own_exclusions() -> bool:
    """The leader may not have this variable, and only `ask_leader` checks that."""
    return bool(os.environ.get(PREFIX + "EXCLUDED_PROJECTS"))


async def _advise(moment: "Moment") -> str:
    from crystal_mcp.api import Crystal

    async with Crystal() as crystal:
        if _has_own_exclusions():
            advice = await crystal.ask_leader("memory.advise", str, moment=moment)
            if advice is not None:
                return advice
        return await crystal.memory.advise(moment)


def _give_up(reason: str) -> None:
    with suppress(Exception):
        from crystal_mcp.text import times
        from crystal_mcp.text.values import well_formed

        failure = {"at": times.iso(times.now()), "error": well_formed(reason)[:500]}
        write_private(data_folder(os.environ) / FAILURE_FILE, json.dumps(failure).encode())
    os._exit(0)
