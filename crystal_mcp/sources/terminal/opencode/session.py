"""Turns one OpenCode session into messages, whichever generation of storage it came from."""

import re
from collections import Counter
from collections.abc import Iterable, Sequence
from typing import Any, Literal

from msgspec import Struct

from crystal_mcp.sources.base import Batch, Message, Session
from crystal_mcp.sources.reading.records import DAMAGED, checked, lineage_of, unknown
from crystal_mcp.sources.thread import IMAGE_ONLY, Thread
from crystal_mcp.sources.tools import Toolset, describe
from crystal_mcp.text import prompts, times
from crystal_mcp.text.values import as_text, dig, text_of_parts

_PLACEHOLDER_TITLE = re.compile(r"(?:New|Child) session - \d{4}-")
_QUOTED_ARGUMENT = re.compile(r'"((?:\\"|[^"])*+)"')
_SUBAGENT_PREAMBLE = "You are a subagent spawned by another session."
_CALLED_FROM_CODE = re.compile(r"""\btools([.\[][\w.\[\]"'-]{1,200})\(""")
_SILENT_PARTS = "step-start step-finish compaction snapshot file agent subtask retry".split()
_SILENT_MESSAGES = "system synthetic idle agent-switched model-switched".split()
_TOOLS = Toolset(
    {"edit": "patch", "search": "list codesearch", "agent": "subagent"},
    {
        "file_path": "filePath",
        "old_string": "oldString",
        "new_string": "newString",
        "input": "patchText",
    },
)


class _Header(Struct, array_like=True):
    parent_id: str | None
    directory: str
    title: str | None


class _ToolState(Struct):
    status: str | None = None
    input: Any = None
    output: Any = None
    content: Any = None
    error: Any = None
    metadata: Any = None


class _Part(Struct):
    type: str
    text: str | None = None
    synthetic: bool | None = None
    ignored: bool | None = None
    tool: str | None = None
    name: str | None = None
    state: _ToolState | None = None
    files: list[str] | None = None


class _MessageV1(Struct):
    role: Literal["user", "assistant"]
    summary: Any = None


class _PromptV2(Struct):
    text: str
    files: list[Any] | None = None


class _Snapshot(Struct):
    files: list[str] | None = None


class _ReplyV2(Struct):
    content: list[Any]
    snapshot: _Snapshot | None = None


class SessionReader:
    def __init__(self, id: str) -> None:
        self._thread = Thread(Session(id))
        self._skipped: Counter[str] = Counter()

    def describe(self, parent: object, directory: object, title: object, updated: object) -> None:
        session = self._thread.session
        session.as_of = times.recorded(updated)
        header = checked([parent, directory, title], _Header, self._skipped)
        if header:
            session.parent_id, session.cwd = header.parent_id or None, header.directory or None
            if not _PLACEHOLDER_TITLE.match(header.title or ""):
                self._thread.retitle(header.title)

    def take_v1(
        self, id: str, created: object, data: object, parts: Iterable[tuple[str, object]]
    ) -> None:
        message, at = checked(data, _MessageV1, self._skipped), times.recorded(created)
        if message is None:
            return
        content = self._checked_parts(parts)
        if message.summary is True:  # on a prompt, it is an object of diffs
            texts = [part.text for _, part in content if part.type == "text"]
            self._thread.summarise(id, text_of_parts(texts), at)
        elif message.role == "user":
            typed = [part for _, part in content if not part.synthetic and not part.ignored]
            text = "\n".join(part.text for part in typed if part.type == "text" and part.text)
            self._take_prompt(id, text, any(part.type == "file" for part in typed), at)
        else:
            changed = [file for _, part in content for file in part.files or ()]
            self._take_reply(id, content, changed, at)

    def take_v2(self, id: str, kind: str, created: object, data: object) -> None:
        at = times.recorded(created)
        if kind == "user":
            prompt = checked(data, _PromptV2, self._skipped)
            if prompt:
                self._take_prompt(id, prompt.text, bool(prompt.files), at)
        elif kind == "assistant":
            reply = checked(data, _ReplyV2, self._skipped)
            if reply:
                parts = ((f"{id}:{index}", part) for index, part in enumerate(reply.content))
                changed = reply.snapshot.files if reply.snapshot else None
                self._take_reply(id, self._checked_parts(parts), changed or (), at)
        elif kind == "compaction":
            self._thread.summarise(id, as_text(dig(data, "summary")), at)
        elif kind not in _SILENT_MESSAGES:
            self._skipped[unknown("message type", kind)] += 1

    def finish(self) -> Batch:
        excerpt = self._thread.drain()
        # An undo deletes messages. What is missing for any other reason must stay in view.
        excerpt.whole = bool(self._thread.turns) and DAMAGED not in self._skipped
        return Batch([excerpt], skipped=self._skipped)

    def _checked_parts(self, parts: Iterable[tuple[str, object]]) -> list[tuple[str, _Part]]:
        kept = []
        for id, value in parts:
            part = checked(value, _Part, self._skipped)
            if not part:
                continue
            if part.type in ("text", "reasoning") and part.text is None:
                self._skipped[DAMAGED] += 1
            elif part.type not in ("text", "reasoning", "tool", "patch", *_SILENT_PARTS):
                self._skipped[unknown("part", part.type)] += 1
            else:
                kept.append((id, part))
        return kept

    def _take_prompt(self, id: str, text: str, attached: bool, at: int | None) -> None:
        thread, session = self._thread, self._thread.session
        text = prompts.unwrapped(text)
        quoted = _QUOTED_ARGUMENT.fullmatch(text) if " " in text else None  # by `opencode run`
        if text and session.scripted is not False:
            session.scripted = bool(quoted)
        if quoted:
            text = quoted[1].replace('\\"', '"')
        text = text or (IMAGE_ONLY if attached else "")
        if not text:
            return
        if session.parent_id:
            thread.open_turn(id, "context", text.removeprefix(_SUBAGENT_PREAMBLE), at)
        else:
            session.lineage = session.lineage or lineage_of(text, at)
            thread.open_turn(id, "user", text, at)

    def _take_reply(
        self, id: str, parts: list[tuple[str, _Part]], changed: Sequence[str], at: int | None
    ) -> None:
        thread, start = self._thread, len(self._thread.messages)
        for part_id, part in parts:
            if part.type == "tool":
                self._take_tool(part_id, part, at)
            elif part.text and not part.synthetic:
                thread.say(
                    part_id, "assistant" if part.type == "text" else "thinking", part.text, at
                )
        # Only the snapshot tells of the files that a command changed.
        named = [file for message in thread.messages[start:] for file in message.files]
        others = [a for a in changed if not any(a.endswith(b) or b.endswith(a) for b in named)]
        if others:
            text = "\n".join(others)
            thread.messages.append(
                Message(f"{id}:files", "tool_call", text, at, "snapshot", "edit", files=others)
            )

    def _take_tool(self, id: str, part: _Part, at: int | None) -> None:
        name, state = part.tool or part.name, part.state
        if not name or not state:
            self._skipped[DAMAGED] += 1
            return
        if state.status in ("pending", "streaming"):  # its arguments are still arriving
            return
        is_own = name == "execute" and _calls_crystal(state.input)
        self._thread.call(id, name, state.input, at, "memory" if is_own else None, tools=_TOOLS)
        if state.status != "running":
            error = dig(state.error, "message") or state.error
            text = text_of_parts([state.output, text_of_parts(state.content), as_text(error)])
            code = dig(state.metadata, "exit")
            # A call that cannot be made is handed to the tool `invalid`, which completes.
            failed = state.status == "error" or name == "invalid"
            self._thread.result(id, text, at, exit_code=code, failed=failed)


def _calls_crystal(arguments: object) -> bool:
    """From 2.0 on, MCP tools are called from a script."""
    called = _CALLED_FROM_CODE.findall(as_text(dig(arguments, "code")))
    return any(describe(re.sub(r"\W+", ".", name), None).action == "memory" for name in called)
