"""Codex: a thread is one or more "rollout" files under `~/.codex`, in three generations.

The oldest has bare items. The next wraps them, and repeats the prose as events. The newest
has events for everything. Events are read wherever they exist, because among the items a
compaction summary looks like an answer and injected context like a prompt.
"""

import re
from bisect import bisect_left
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Annotated, Any

import msgspec
from msgspec import Meta, Struct, field

from crystal_mcp.projects import remote_identity
from crystal_mcp.sources.base import Batch, Excerpt, Role, Session, Source, SourceFile, stamped
from crystal_mcp.sources.reading.jsonl import LogParser, first_records
from crystal_mcp.sources.reading.records import unknown
from crystal_mcp.sources.thread import IMAGE_ONLY, Thread, as_title
from crystal_mcp.sources.tools import marked
from crystal_mcp.text import times
from crystal_mcp.text.values import as_text, decoded, dig, text_of_parts, well_formed

TITLES = "session_index.jsonl"

_SUFFIXES = (".jsonl", ".jsonl.zst")
_ROLLOUT = re.compile(r"rollout-[\dT-]{19}-([^/\\]+?)(?:_[\da-f-]{36})?\.jsonl(?:\.zst)?$")
_NOT_TYPED = (
    "<environment_context>",
    "<user_instructions>",
    "# AGENTS.md instructions",
    "<subagent_notification>",
    "<user_shell_command>",
    "<turn_aborted>",
    "<image name=",
    "</image>",
)
_EDITOR_CONTEXT = "# Context from my IDE setup:"
_EDITOR_REQUEST = "## My request for Codex:"
_FOLDER = re.compile(r"Current working directory: (.+)|<cwd>(.+)</cwd>")
_EXIT_CODE = re.compile(r"^(?:Process exited with code|Exit code:) (-?\d{1,9})$", re.M)
_BOOKKEEPING = frozenset(
    """compacted inter_agent_communication_metadata response_item token_usage_record turn_context
    world_state""".split()
)
_REPLAY_ENDS = "You are the newly spawned agent"


class Codex(Source):
    name = "codex"
    display_name = "Codex"
    version = 1

    def detect(self, home: Path, environ: Mapping[str, str]) -> list[Path]:
        root = Path(environ.get("CODEX_HOME") or home / ".codex")
        return [root / "sessions", root / "archived_sessions", root / TITLES]

    def scan(self, path: str) -> Iterator[SourceFile]:
        if path.endswith(_SUFFIXES):
            thread = _ROLLOUT.search(path)  # any other name may recur in another folder
            yield stamped(well_formed(thread[1] if thread else path), path)

    def parse(self, key: str, paths: Sequence[Path], cursor: bytes | None) -> Iterator[Batch]:
        if key.endswith(TITLES):
            return _Titles.follow(key, paths, cursor)
        return RolloutParser.follow(key, paths, cursor)

    def recognises(self, path: Path) -> bool:
        return path.name == TITLES or (
            path.name.endswith(_SUFFIXES)
            and any(
                record.get("type") == "session_meta" or "record_type" in record
                for record in first_records(path, 3)
            )
        )

    def resume_command(self, session_id: str) -> list[str]:
        return ["codex", "resume", session_id]


_Ordinal = Annotated[int, Meta(ge=0, le=1 << 62)]  # a cursor can hold no larger


class _Git(Struct, gc=False):
    branch: str | None = None
    repository_url: str | None = None


class _HistoryBase(Struct, gc=False):
    thread_id: str = ""
    end_ordinal_exclusive: int = 0


class Line(Struct, gc=False):
    """A line, its payload and its item have one shape, since old files have no wrapping."""

    type: str | None = None
    timestamp: Any = None
    ordinal: _Ordinal | None = None
    payload: "Line | None" = None
    item: "Line | None" = None
    id: str | None = None
    # The header.
    cwd: str | None = None
    git: _Git | None = None
    source: Any = None
    parent_thread_id: str | None = None
    history_mode: str | None = None
    history_base: _HistoryBase | None = None
    subagent_history_start_ordinal: _Ordinal | None = None
    # Prose.
    role: str | None = None
    message: Any = None
    text: str | None = None
    content: Any = None
    summary: Any = None
    summary_text: Any = None
    images: list[msgspec.Raw] | None = None
    local_images: list[msgspec.Raw] | None = None
    turn_id: str | None = None
    num_turns: int | None = None
    # Tools.
    call_id: str | None = None
    name: str | None = None
    server: str | None = None
    tool: str | None = None
    arguments: Any = None
    input: Any = None
    action: Any = None
    command: Any = None
    query: Any = None
    changes: dict[str, dict[str, Any]] | None = None
    output: Any = None
    aggregated_output: str | None = None
    result: Any = None
    error: Any = None
    exit_code: int | None = None
    status: Any = None
    # A change to the history, which only Trae CLI records.
    operation: Any = None
    items: Any = None


class _State(Struct, omit_defaults=True):
    thread: Thread
    started_at: int | None = None
    has_header: bool = False
    paginated: bool = False
    is_subagent: bool = False
    is_reviewer: bool = False
    replaying: bool = False
    """Inside the copy of its parent's history that a subagent's file starts with."""
    first_own_ordinal: int | None = None
    turn_ordinals: list[int] = field(default_factory=list)


class RolloutParser(LogParser[Line, _State]):
    decoder = msgspec.json.Decoder(Line)
    state_type = _State
    record_start = '{"timestamp":'

    def start(self) -> _State:
        return _State(Thread(Session(Path(self.key).stem)))

    def drain(self) -> list[Excerpt]:
        excerpt = self.state.thread.drain()
        # An approval review is the client talking to itself.
        return [] if self.state.is_reviewer else [excerpt]

    def take(self, record: Line, offset: int) -> None:
        state, payload = self.state, record.payload
        at = times.recorded(record.timestamp) or state.started_at
        id = f"{at}@{offset}"
        if payload is None:
            if record.type is None and record.id:
                self._take_header(record, at)
            else:
                self._take_bare_item(record, id, at)
        elif record.type == "session_meta":
            self._take_header(payload, at)
        elif state.replaying and not self._ends_replay(record, payload):
            return
        elif record.type == "event_msg":
            self._take_event(payload, record.ordinal or 0, id, at)
        elif record.type == "response_item" and not state.paginated:
            self._take_tool_item(payload, id, at)
        elif record.type not in _BOOKKEEPING:
            self.skipped[unknown("record", record.type or "")] += 1

    def _take_header(self, header: Line, at: int | None) -> None:
        state, session = self.state, self.state.thread.session
        if not state.has_header:
            state.has_header, state.started_at = True, at
            session.id = session.lineage = header.id or session.id
            session.cwd = header.cwd
            if git := header.git:
                session.branch = git.branch
                session.remote = git.repository_url and remote_identity(git.repository_url)
            if (subagent := dig(header.source, "subagent")) is not None:
                state.is_subagent, session.lineage = True, None
                state.is_reviewer = dig(subagent, "other") == "guardian"
                state.first_own_ordinal = header.subagent_history_start_ordinal
                spawner = as_text(dig(subagent, "thread_spawn", "parent_thread_id"))
                session.parent_id = header.parent_thread_id or spawner or None
        if header.id != session.id:  # the header of an ancestor whose lines are repeated here
            state.replaying = state.is_subagent
            session.lineage = None if state.is_subagent else header.id
            return
        state.paginated = header.history_mode == "paginated"
        if (base := header.history_base) and base.thread_id == session.id:
            self._rewind(bisect_left(state.turn_ordinals, base.end_ordinal_exclusive))

    def _ends_replay(self, record: Line, payload: Line) -> bool:
        state = self.state
        if state.first_own_ordinal is not None:
            state.replaying = (record.ordinal or 0) < state.first_own_ordinal
        elif as_text(payload.output).startswith(_REPLAY_ENDS):
            state.replaying = False
            return False
        elif payload.type == "task_started":
            # Both ids start with the time at which they were made.
            state.replaying = (payload.turn_id or "") < state.thread.session.id
        return not state.replaying

    def _take_event(self, event: Line, ordinal: int, id: str, at: int | None) -> None:
        thread = self.state.thread
        if event.type == "user_message":
            image = bool(event.images or event.local_images)
            self._take_prompt([as_text(event.message)], image, ordinal, id, at)
        elif event.type == "agent_message":
            thread.say(id, "assistant", as_text(event.message), at)
        elif event.type == "agent_reasoning":
            thread.say(id, "thinking", event.text or "", at)
        elif event.type == "thread_rolled_back":
            self._rewind(max(0, len(thread.turns) - (event.num_turns or 0)))
        elif event.type == "item_completed" and event.item and self.state.paginated:
            self._take_paginated_item(event.item, ordinal, id, at)

    def _take_paginated_item(self, item: Line, ordinal: int, id: str, at: int | None) -> None:
        thread = self.state.thread
        failed = item.status in ("failed", "declined")
        if item.type == "UserMessage":
            self._take_content_prompt(item.content, ordinal, id, at)
        elif item.type == "AgentMessage":
            thread.say(id, "assistant", text_of_parts(item.content), at)
        elif item.type == "Reasoning":
            thread.say(id, "thinking", text_of_parts(item.summary_text), at)
        elif item.type == "CommandExecution":
            thread.call(id, "shell", {"command": item.command}, at)
            output = item.aggregated_output or ""
            thread.result(id, output, at, exit_code=item.exit_code, failed=failed)
        elif item.type == "FileChange":
            thread.call(id, "apply_patch", _patch(item.changes or {}), at)
            thread.result(id, "", at, failed=failed)
        elif item.type == "McpToolCall":
            thread.call(id, f"mcp__{item.server}__{item.tool}", item.arguments, at)
            output = text_of_parts(dig(item.result, "content") or dig(item.error, "message"))
            thread.result(id, output, at, failed=failed)
        elif item.type == "WebSearch":
            thread.call(id, "web_search", {"query": item.query}, at)

    def _take_bare_item(self, item: Line, id: str, at: int | None) -> None:
        thread = self.state.thread
        if item.type == "message" and item.role == "user":
            if not thread.session.cwd and (folder := _FOLDER.search(text_of_parts(item.content))):
                thread.session.cwd = (folder[1] or folder[2]).strip()
            self._take_content_prompt(item.content, 0, id, at)
        elif item.type == "message" and item.role == "assistant":
            thread.say(id, "assistant", text_of_parts(item.content), at)
        elif item.type == "reasoning":
            thread.say(id, "thinking", text_of_parts(item.summary), at)
        else:
            self._take_tool_item(item, id, at)

    def _take_tool_item(self, item: Line, id: str, at: int | None) -> None:
        thread, call = self.state.thread, item.call_id or id
        if item.type == "function_call":
            thread.call(call, item.name or "", decoded(item.arguments), at)
        elif item.type == "custom_tool_call":
            thread.call(call, item.name or "", item.input, at)
        elif item.type == "local_shell_call":
            thread.call(call, "shell", item.action, at)
        elif item.type in ("function_call_output", "custom_tool_call_output"):
            text, exit_code = _output(item.output)
            thread.result(call, text, at, exit_code=exit_code)

    def _take_content_prompt(self, content: object, ordinal: int, id: str, at: int | None) -> None:
        parts = content if isinstance(content, list) else [content]
        image = any("image" in as_text(dig(part, "type")) for part in parts)
        self._take_prompt([text_of_parts([part]) for part in parts], image, ordinal, id, at)

    def _take_prompt(
        self, parts: list[str], image: bool, ordinal: int, id: str, at: int | None
    ) -> None:
        text = "\n".join(part for part in parts if not part.lstrip().startswith(_NOT_TYPED)).strip()
        if text.startswith(_EDITOR_CONTEXT):
            text = text.partition(_EDITOR_REQUEST)[2].strip()
        if text or image:
            role: Role = "context" if self.state.is_subagent else "user"
            self.state.thread.open_turn(id, role, text or IMAGE_ONLY, at)
            self.state.turn_ordinals.append(ordinal)

    def _rewind(self, kept_turns: int) -> None:
        self.state.thread.rewind(kept_turns)
        del self.state.turn_ordinals[kept_turns:]


class _Title(Struct):
    id: str
    thread_name: str | None = None


class _Untaken(Struct):
    sessions: dict[str, Session] = field(default_factory=dict)


class _Titles(LogParser[_Title, _Untaken]):
    decoder = msgspec.json.Decoder(_Title)
    state_type = _Untaken
    record_start = '{"id":'

    def start(self) -> _Untaken:
        return _Untaken()

    def take(self, record: _Title, offset: int) -> None:
        if record.thread_name:
            self.state.sessions[record.id] = Session(record.id, title=as_title(record.thread_name))

    def drain(self) -> list[Excerpt]:
        sessions, self.state = self.state.sessions, self.start()
        return [Excerpt(session) for session in sessions.values()]


def _output(output: object) -> tuple[str, object]:
    """A tool's output and exit code, from any of the ways in which they were wrapped."""
    wrapped = decoded(output)
    if isinstance(text := dig(wrapped, "output"), str):
        return text, dig(wrapped, "metadata", "exit_code")
    is_parts = isinstance(wrapped, list) and all(dig(part, "type") for part in wrapped)
    text = text_of_parts(wrapped) if is_parts else as_text(output)
    header, has_body, body = text.partition("\nOutput:\n")
    stated = _EXIT_CODE.search(header) if has_body else None
    return (body, int(stated[1])) if stated else (text, None)


def _patch(changes: dict[str, dict[str, Any]]) -> str:
    lines = ["*** Begin Patch"]
    for path, change in changes.items():
        kind = {"add": "Add", "delete": "Delete"}.get(as_text(change.get("type")), "Update")
        content = marked("-" if kind == "Delete" else "+", as_text(change.get("content")))
        lines += [f"*** {kind} File: {path}", as_text(change.get("unified_diff")) or content]
    return "\n".join([*(line.rstrip("\n") for line in lines), "*** End Patch"])
