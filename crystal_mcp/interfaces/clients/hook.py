"""`crystal hook`: a client's event on standard input, and context for its model on standard output.

It stands in the way of every prompt, so it is quick, and whatever goes wrong it exits with 0
and says nothing. The failure is left in the data folder, where `crystal doctor` finds it.
"""

import asyncio
import json
import os
import sys
import threading
from contextlib import suppress

from crystal_mcp.config import PREFIX, Config
from crystal_mcp.interfaces.clients import events
from crystal_mcp.models.hooks import Moment
from crystal_mcp.system import channel
from crystal_mcp.system.files import write_private
from crystal_mcp.text import times
from crystal_mcp.text.values import well_formed

FAILURE_FILE = "hook-failure.json"
SECONDS = 3


def main(data_dir: str | None = None) -> None:
    if data_dir:
        os.environ[PREFIX + "DATA_DIR"] = data_dir
    timer = threading.Timer(SECONDS, _give_up, [f"It took more than {SECONDS} seconds."])
    timer.daemon = True
    timer.start()
    try:
        event = json.loads(sys.stdin.buffer.read())
        moment = events.moment_of(event)
        advice = asyncio.run(_advise(moment)) if moment else ""
        if advice:
            print(json.dumps(events.reply_to(event, advice)), flush=True)
    except Exception as error:
        _give_up(f"{type(error).__name__}: {error}")
    os._exit(0)  # tidying up the modules would keep the prompt waiting


async def _advise(moment: Moment) -> str:
    config = Config()
    # The leader may not have this variable, and only `ask_leader` checks that.
    has_own_exclusions = bool(config.environ.get(PREFIX + "EXCLUDED_PROJECTS"))
    if not has_own_exclusions:
        with suppress(channel.Unreachable):
            return await channel.ask(
                config.folder / channel.LEADER, "memory.advise", {"moment": moment}, str
            )
    from crystal_mcp.api import Crystal  # as slow to load as all the rest of a hook

    async with Crystal(config) as crystal:
        if has_own_exclusions:
            advice = await crystal.ask_leader("memory.advise", str, moment=moment)
            if advice is not None:
                return advice
        return await crystal.memory.advise(moment)


def _give_up(reason: str) -> None:
    with suppress(Exception):
        failure = {"at": times.iso(times.now()), "error": well_formed(reason)[:500]}
        write_private(Config().folder / FAILURE_FILE, json.dumps(failure).encode())
    os._exit(0)
