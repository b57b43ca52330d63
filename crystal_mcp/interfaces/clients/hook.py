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
from typing import Any

from crystal_mcp.config import PREFIX, Config
from crystal_mcp.models.hooks import Moment
from crystal_mcp.system import channel
from crystal_mcp.system.files import write_private
from crystal_mcp.text import prompts, times
from crystal_mcp.text.values import dig, listed, string, well_formed

FAILURE_FILE = "hook-failure.json"
SECONDS = 3
SHORTEST_PROMPT = 8
LONGEST_TEXT = 20_000
MOST_EDITS = 5


def main(data_dir: str | None = None) -> None:
    if data_dir:
        os.environ[PREFIX + "DATA_DIR"] = data_dir
    timer = threading.Timer(SECONDS, _give_up, [f"It took more than {SECONDS} seconds."])
    timer.daemon = True
    timer.start()
    try:
        event = json.loads(sys.stdin.buffer.read())
        if (moment := moment_of(event)) and (text := asyncio.run(_advise(moment))):
            print(json.dumps(reply_to(event, text)), flush=True)
    except Exception as error:
        _give_up(f"{type(error).__name__}: {error}")
    os._exit(0)  # tidying up the modules would keep the prompt waiting


def moment_of(event: dict[str, Any]) -> Moment | None:
    """Claude Code, Codex and Gemini CLI share a shape. Cursor and Copilot CLI have their own."""

    def first(*keys: str) -> str:
        return well_formed(next(filter(None, (string(event.get(key)) for key in keys)), ""))

    session = first("session_id", "conversation_id", "sessionId")
    roots = map(string, listed(event.get("workspace_roots")))
    cwd = first("cwd") or well_formed(next(roots, "")) or None
    # Copilot CLI does not name the event.
    name = first("hook_event_name").lower() or (
        "userpromptsubmit" if "prompt" in event else "sessionstart"
    )
    if name == "sessionstart":
        return Moment("start", session, cwd, compacted=event.get("source") == "compact")
    if name in ("userpromptsubmit", "beforeagent"):
        prompt = prompts.own_words(first("prompt"))[:LONGEST_TEXT]
        return Moment("prompt", session, cwd, prompt) if len(prompt) >= SHORTEST_PROMPT else None
    if name == "posttoolusefailure" and dig(event, "tool_input", "command"):
        output = first("error", "error_message")[-LONGEST_TEXT:]
        return None if event.get("is_interrupt") else Moment("failure", session, cwd, output)
    if name == "pretooluse":
        edits = tuple(
            (well_formed(path), well_formed(old[:LONGEST_TEXT]))
            for path, old in _edits(first("tool_name"), event.get("tool_input"))
        )
        return Moment("edit", session, cwd, edits=edits) if edits else None
    return None


def _edits(tool: str, given: object) -> list[tuple[str, str]]:
    """The files, with the text to be replaced. A client that ignores matchers sends every tool."""
    if tool == "apply_patch":
        from crystal_mcp.text.diffs import hunks

        patch = string(dig(given, "command"))
        return [(hunk.path, hunk.before) for hunk in hunks(patch)[:MOST_EDITS] if hunk.path]
    path = string(dig(given, "file_path")) or string(dig(given, "notebook_path"))
    if not path or tool not in ("Edit", "MultiEdit", "Write", "NotebookEdit"):
        return []
    changes = listed(dig(given, "edits"))[:MOST_EDITS] or [given]
    return [(path, string(dig(change, "old_string"))) for change in changes]


def reply_to(event: dict[str, Any], text: str) -> dict[str, object]:
    if "workspace_roots" in event:
        return {"additional_context": text}
    if name := event.get("hook_event_name"):
        return {"hookSpecificOutput": {"hookEventName": name, "additionalContext": text}}
    return {"additionalContext": text}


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
