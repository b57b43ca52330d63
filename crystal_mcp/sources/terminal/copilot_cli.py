"""GitHub Copilot CLI: one log of events a session, under `~/.copilot/session-state`."""

import re
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import msgspec
from msgspec import Struct, field

from crystal_mcp.sources.base import Batch, Excerpt, Session, Source, SourceFile, stamped
from crystal_mcp.sources.reading.jsonl import LogParser, first_records
from crystal_mcp.sources.reading.outputs import cleaned
from crystal_mcp.sources.reading.records import (
    DAMAGED,
    all_checked,
    checked,
    file_text,
    lineage_of,
    unknown,
)
from crystal_mcp.sources.thread import IMAGE_ONLY, Thread
from crystal_mcp.sources.tools import Toolset
from crystal_mcp.text import prompts, times
from crystal_mcp.text.values import as_text, dig, well_formed

EVENTS = "events.jsonl"
WORKSPACE = "workspace.yaml"

_SESSION_FILE = re.compile(
    r"[/\\]([\da-f]{8}-[\da-f-]{27})(?:\.jsonl|[/\\](?:events\.jsonl|workspace\.yaml))$"
)
_CONTEXT_EVENTS = ("session.start", "session.resume", "session.context_changed")
_BOOKKEEPING = (
    *("session.", "system.", "model.", "hook.", "subagent.", "permission.", "skill.", "abort"),
    *("assistant.turn_", "assistant.reasoning", "tool.execution_start", "tool.user_requested"),
)
_CLIENT_SENDERS = ("skill", "system", "hook", "instruction")
_AGENT_SENDERS = ("agent", "autopilot", "schedule")
_TOOLS = Toolset(
    {
        "edit": "create str_replace str_replace_editor",
        "read": "view",
        "search": "rg",
        "web": "web_fetch",
    },
    {"old_string": "old_str", "new_string": "new_str", "content": "file_text"},
)


class CopilotCli(Source):
    name = "copilot-cli"
    display_name = "Copilot CLI"
    version = 2

    def detect(self, home: Path, environ: Mapping[str, str]) -> list[Path]:
        return [Path(environ.get("COPILOT_HOME") or home / ".copilot") / "session-state"]

    def scan(self, path: str) -> Iterator[SourceFile]:
        if _SESSION_FILE.search(path) or (path.endswith(".jsonl") and self.recognises(Path(path))):
            yield stamped(well_formed(path), path)

    def parse(self, key: str, paths: Sequence[Path], cursor: bytes | None) -> Iterator[Batch]:
        if key.endswith(WORKSPACE):
            return _read_title(paths[0])
        return _Parser.follow(key, paths, cursor)

    def recognises(self, path: Path) -> bool:
        if path.name == WORKSPACE:
            return path.with_name(EVENTS).is_file()
        return path.suffix == ".jsonl" and any(
            record.get("type") in ("session.start", "user.message") and "data" in record
            for record in first_records(path, 20)
        )

    def resume_command(self, session_id: str) -> list[str]:
        return ["copilot", f"--resume={session_id}"]


def _id_in(path: str) -> str | None:
    found = _SESSION_FILE.search(path)
    return found[1] if found else None


def _read_title(path: Path) -> Iterator[Batch]:
    import yaml  # slow to load, and every import and status loads this module

    try:
        workspace = yaml.load(file_text(path), yaml.BaseLoader)  # which makes only strings
    except (yaml.YAMLError, RecursionError):
        yield Batch([], skipped=Counter([DAMAGED]))
        return
    id, title = _id_in(str(path)), dig(workspace, "name")
    named = id and isinstance(title, str) and Session(id, title=well_formed(title))
    yield Batch([Excerpt(named)] if named else [])


class _Event(Struct, rename="camel"):
    type: str
    data: Any = None
    id: str | None = None
    agent_id: str | None = None
    timestamp: Any = None


class _Context(Struct):
    cwd: str | None = None
    branch: str | None = None


class _Start(_Context, rename="camel"):
    session_id: str | None = None
    context: _Context | None = None


class _Prompt(Struct):
    content: str
    attachments: list[Any] | None = None
    source: str | None = None
    """Who sent it, if not the user: `skill-NAME`, `agent-ID`, `system` and the like."""


class _Reply(Struct, rename="camel"):
    content: str | None = None
    reasoning_text: str | None = None
    tool_requests: list[Any] | None = None


class _Request(Struct, rename="camel"):
    tool_call_id: str
    name: str
    arguments: Any = None


class _Shell(Struct, rename="camel"):
    exit_code: int | None = None


class _FileEdit(Struct):
    path: str


class _Completion(Struct, rename="camel"):
    tool_call_id: str
    success: bool | None = None
    result: Any = None
    error: Any = None
    shell_execution: _Shell | None = None
    file_edits: list[_FileEdit] | None = None


class _State(Struct):
    main: Thread
    subagents: dict[str, Thread] = field(default_factory=dict)


class _Parser(LogParser[_Event, _State]):
    decoder = msgspec.json.Decoder(_Event)
    state_type = _State
    record_start = '{"type":"'

    def __init__(self, key: str, state: _State | None) -> None:
        super().__init__(key, state)
        self._pieces: list[bytes] = []
        self._pieces_offset = 0

    def start(self) -> _State:
        return _State(Thread(Session(_id_in(self.key) or self.key)))

    def drain(self) -> list[Excerpt]:
        self._take_pieces()
        subagents = [thread for thread in self.state.subagents.values() if thread.messages]
        return [thread.drain() for thread in (self.state.main, *subagents)]

    def _salvage(self, line: bytes, offset: int) -> None:
        """A raw newline in a string spreads one event over several lines, so gather them."""
        if line.lstrip(b"\0").startswith(self.record_start.encode()):
            self._take_pieces()
        if not self._pieces:
            self._pieces_offset = offset
        self._pieces.append(line)

    def _take_pieces(self) -> None:
        if self._pieces:
            line, self._pieces = b"".join(self._pieces), []
            super()._salvage(line, self._pieces_offset)

    def take(self, record: _Event, offset: int) -> None:
        self._take_pieces()
        id, at = record.id or f"{record.timestamp}@{offset}", times.recorded(record.timestamp)
        if record.type == "user.message":
            self._take_prompt(record, id, at)
        elif record.type == "assistant.message":
            self._take_reply(record, id, at)
        elif record.type == "tool.execution_complete":
            self._take_result(record, at)
        elif record.type == "session.compaction_complete":
            self._thread_of(record).summarise(id, as_text(dig(record.data, "summaryContent")), at)
        elif record.type in _CONTEXT_EVENTS and not record.agent_id:
            self._take_context(record)
        elif not record.type.startswith(_BOOKKEEPING):
            self.skipped[unknown("event", record.type)] += 1

    def _thread_of(self, event: _Event) -> Thread:
        main = self.state.main
        if not event.agent_id:
            return main
        parent = main.session
        session = Session(f"{parent.id}:agent-{event.agent_id}", parent.id, cwd=parent.cwd)
        return self.state.subagents.setdefault(event.agent_id, Thread(session))

    def _take_context(self, event: _Event) -> None:
        start = checked(event.data, _Start, self.skipped)
        if start:
            main, context = self.state.main, start.context or start
            if main.session.id == self.key and not main.last_id:  # a copy, under another name
                main.session.id = start.session_id or self.key
            main.work_in(context.cwd)
            main.session.branch = cleaned(context.branch or "") or main.session.branch

    def _take_prompt(self, event: _Event, id: str, at: int | None) -> None:
        prompt = checked(event.data, _Prompt, self.skipped)
        if prompt:
            thread = self._thread_of(event)
            text = prompts.unwrapped(prompt.content) or (IMAGE_ONLY if prompt.attachments else "")
            sender = prompt.source or "user"
            if not text or sender.startswith(_CLIENT_SENDERS):
                thread.left_out.append(id)
            elif event.agent_id or sender.startswith(_AGENT_SENDERS) or prompts.is_from_agent(text):
                thread.say(id, "context", text, at)
            else:
                thread.session.lineage = thread.session.lineage or lineage_of(text, at)
                thread.say(id, "user", text, at)

    def _take_reply(self, event: _Event, id: str, at: int | None) -> None:
        reply = checked(event.data, _Reply, self.skipped)
        if reply:
            thread = self._thread_of(event)
            thread.say(f"{id}:reasoning", "thinking", reply.reasoning_text or "", at)
            thread.say(id, "assistant", reply.content or "", at)
            for call in all_checked(reply.tool_requests or (), _Request, self.skipped):
                arguments = _TOOLS.arguments(call.arguments)
                action = _TOOLS.action(call.name)
                if action == "edit" and dig(arguments, "command") == "view":
                    action = "read"
                thread.call(call.tool_call_id, call.name, arguments, at, action)

    def _take_result(self, event: _Event, at: int | None) -> None:
        done = checked(event.data, _Completion, self.skipped)
        if done:
            thread = self._thread_of(event)
            text = dig(done.result, "content") or dig(done.error, "message") or done.error
            code = done.shell_execution.exit_code if done.shell_execution else None
            failed = done.success is False
            files = [edit.path for edit in done.file_edits or ()]
            thread.result(
                done.tool_call_id, as_text(text), at, exit_code=code, failed=failed, files=files
            )
