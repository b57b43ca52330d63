"""Event transcripts, which on a remote host may be all that there is of a chat."""

from collections import Counter
from pathlib import Path

from crystal_mcp.sources.base import Session
from crystal_mcp.sources.editors.chats import Chat, text_id, turns_of
from crystal_mcp.sources.editors.copilot.calls import TOOLS
from crystal_mcp.sources.editors.profile import path_of, project_of
from crystal_mcp.sources.reading.jsonl import all_records, first_records
from crystal_mcp.sources.reading.records import DAMAGED, prose, unknown
from crystal_mcp.sources.thread import Thread
from crystal_mcp.text import prompts, times
from crystal_mcp.text.values import Record, dig, string, well_formed


def id_of(path: Path) -> str | None:
    """None unless VS Code wrote the file: Copilot CLI's events have the same shape."""
    first = next(first_records(path, 1), None) if path.suffix == ".jsonl" else None
    if dig(first, "type") == "session.start" and dig(first, "data", "vscodeVersion"):
        return well_formed(string(dig(first, "data", "sessionId")) or path.stem)
    return None


def read(id: str, path: Path) -> Chat:
    thread = Thread(Session(id, cwd=project_of(path.parent.parent.parent)))
    skipped: Counter[str] = Counter()
    at = None
    for event in all_records(path, '{"type":', skipped):
        at = times.recorded(event.get("timestamp")) or at
        kind = event.get("type")
        if isinstance(kind, str) and isinstance(event.get("data"), dict):
            _take(thread, kind, event["data"], at, skipped)
        else:
            skipped[DAMAGED] += 1
    return Chat(path, thread.session, turns_of(thread, skipped), skipped, progress=at or 0)


def _take(thread: Thread, kind: str, data: Record, at: int | None, skipped: Counter[str]) -> None:
    id = string(data.get("toolCallId")) or str(len(thread.messages))
    if kind == "session.start":
        thread.session.cwd = thread.session.cwd or path_of(dig(data, "context", "cwd"))
    elif kind == "user.message":
        text = prompts.unwrapped(prose(data, "content", skipped))
        if text:
            thread.open_turn(text_id(text), "user", text, at)
    elif kind == "assistant.message":
        thread.say(id, "thinking", string(data.get("reasoningText")), at)
        thread.say(id, "assistant", prose(data, "content", skipped), at)
    elif kind == "tool.execution_start":
        thread.call(id, prose(data, "toolName", skipped), data.get("arguments"), at, tools=TOOLS)
    elif kind == "tool.execution_complete":
        text = string(dig(data, "result", "content"))
        thread.result_if_any(id, text, at, failed=data.get("success") is False)
    elif not kind.startswith(("session.", "assistant.", "tool.")):
        skipped[unknown("event", kind)] += 1
