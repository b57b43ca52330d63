"""Gemini CLI: a session is a JSON document or, since 0.39, a log, under `~/.gemini/tmp`."""

import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from hashlib import sha256
from pathlib import Path, PurePosixPath, PureWindowsPath
from typing import Any

import msgspec
from msgspec import Struct, field

from crystal_mcp.sources.base import (
    Batch,
    Excerpt,
    Role,
    Session,
    Source,
    SourceFile,
    stamped,
)
from crystal_mcp.sources.reading.jsonl import LogParser
from crystal_mcp.sources.reading.records import (
    DAMAGED,
    all_checked,
    checked,
    file_text,
    has_key,
    json_file,
    side_file,
    unknown,
)
from crystal_mcp.sources.thread import IMAGE_ONLY, Thread
from crystal_mcp.sources.tools import Toolset
from crystal_mcp.text import prompts, times
from crystal_mcp.text.values import as_text, dig, mapping, text_of_parts, well_formed

_CHAT_FILE = re.compile(r"[/\\]chats[/\\](?:[^/\\]+[/\\])?[^/\\]+$")
_HEADER = re.compile(rb'"projectHash"\s*:')
_REFERENCED_FILES = "--- Content from referenced files ---"
_NOTICES = ("info", "warning", "error")
_EXIT_CODE = re.compile(r"^Exit Code: (-?\d{1,9})$", re.M)
TOOLS = Toolset(
    {
        "shell": "run_shell_command",
        "edit": "replace write_file",
        "read": "read_file read_many_files",
        "search": "grep_search search_file_content list_directory",
        "agent": "invoke_agent delegate_to_agent",
        "web": "web_fetch google_web_search",
    },
    {"file_path": "absolute_path"},
)


class Gemini(Source):
    name = "gemini"
    display_name = "Gemini CLI"
    version = 2

    def detect(self, home: Path, environ: Mapping[str, str]) -> list[Path]:
        return [Path(environ.get("GEMINI_CLI_HOME") or home) / ".gemini/tmp"]

    def scan(self, path: str) -> Iterator[SourceFile]:
        if path.endswith((".json", ".jsonl")) and (
            _CHAT_FILE.search(path) or self.recognises(Path(path))
        ):
            yield stamped(well_formed(path), path)

    def parse(self, key: str, paths: Sequence[Path], cursor: bytes | None) -> Iterator[Batch]:
        if key.endswith(".jsonl"):
            return _Parser.follow(key, paths, cursor)
        return _Parser(key, None).read_document(paths[0])

    def recognises(self, path: Path) -> bool:
        return has_key(path, _HEADER)

    def resume_command(self, session_id: str) -> list[str]:
        return ["gemini", "--resume", session_id]


class _Header(Struct, rename="camel"):
    session_id: str | None = None
    project_hash: str | None = None
    kind: str | None = None
    summary: str | None = None


class Call(Struct):
    name: str
    id: str | None = None
    args: Any = None
    status: str | None = None
    timestamp: Any = None
    result: Any = None


class _Thought(Struct):
    subject: str | None = None
    description: str | None = None


class Part(Struct, rename="camel"):
    text: str | None = None
    thought: bool | None = None
    function_call: Any = None
    function_response: Any = None
    inline_data: Any = None


class _Update(Struct):
    id: str
    content: str | list[str | Part] | Part


class _Message(_Update, rename="camel"):
    type: str
    timestamp: Any = None
    display_content: str | list[str | Part] | Part | None = None
    thoughts: list[_Thought] | None = None
    tool_calls: list[Any] | None = None


class _Seen(Struct, array_like=True):
    """What a later patch or rewind needs to know of a message."""

    type: str
    at: int | None
    made: tuple[str, str] | None = None
    """The ids of the first and last message that it became."""


class _State(Struct):
    thread: Thread
    subagent: bool = False
    project_hash: str | None = None
    seen: dict[str, _Seen] = field(default_factory=dict)


class _Parser(LogParser[dict[str, Any], _State]):
    decoder = msgspec.json.Decoder(dict[str, Any])
    state_type = _State
    record_start = '{"id":'

    def start(self) -> _State:
        return _State(Thread(Session(Path(self.key).stem)))

    def read_document(self, path: Path) -> Iterator[Batch]:
        """The old form is the log's header with all the messages in it."""
        self.path = path
        document = checked(json_file(path), dict[str, Any], self.skipped)
        if document is not None:
            self._take_header(document)
        yield Batch(self.drain(), skipped=self.skipped)

    def drain(self) -> list[Excerpt]:
        excerpt = self.state.thread.drain()
        # A message is logged again each time it grows: keep the last version, at the first place.
        excerpt.messages = list({message.id: message for message in excerpt.messages}.values())
        if excerpt.session.cwd is None:
            files = (file for message in excerpt.messages for file in message.files)
            cwd = _project_folder(self.path, self.state.project_hash, files)
            excerpt.session.cwd = self.state.thread.session.cwd = cwd
        return [excerpt]

    def take(self, record: dict[str, Any], offset: int) -> None:
        if "id" in record:
            self._take_messages([record])
        elif "projectHash" in record or "sessionId" in record:
            self._take_header(record)
        elif isinstance(changes := record.get("$set"), dict):
            self._take_header(changes)
        elif isinstance(patch := record.get("$patch"), dict):
            self._take_patch(patch)
        elif isinstance(target := record.get("$rewindTo"), str):
            self._rewind(target)
        else:
            self.skipped[unknown("record")] += 1

    def _take_header(self, fields: dict[str, Any]) -> None:
        state, session = self.state, self.state.thread.session
        header = checked(fields, _Header, self.skipped) or _Header()
        if not state.seen:
            session.id = header.session_id or session.id
        state.project_hash = header.project_hash or state.project_hash
        if header.kind == "subagent":
            state.subagent = True
            session.parent_id = well_formed(self.path.parent.name)
        if not state.subagent:  # whose summary is its result
            state.thread.retitle(header.summary)
        listed = checked(fields.get("messages", []), list[Any], self.skipped) or []
        # A list that replaces the history is what the model still remembers: it only adds.
        self._take_messages([one for one in listed if as_text(dig(one, "id")) not in state.seen])

    def _take_messages(self, records: list[Any]) -> None:
        thread = self.state.thread
        for message in all_checked(records, _Message, self.skipped):
            at, start = times.recorded(message.timestamp), len(thread.messages)
            if message.type == "user":
                self._take_user(message, at)
            elif message.type == "gemini":
                self._take_reply(message, at)
            elif message.type not in _NOTICES:
                self.skipped[unknown("message type", message.type)] += 1
            seen = self.state.seen.setdefault(message.id, _Seen(message.type, at))
            made = thread.messages[start:]
            if made:
                seen.made = seen.made[0] if seen.made else made[0].id, made[-1].id

    def _take_user(self, message: _Message, at: int | None) -> None:
        thread, parts = self.state.thread, _parts(message.content)
        responses = [part.function_response for part in parts if part.function_response]
        if responses:
            for response in responses:
                call = as_text(dig(response, "id"))
                if thread.action_of(call):  # not answered yet
                    self._take_result(call, [response], at, failed=False)
            return
        shown = _parts(message.display_content or message.content)
        text = typed(shown)
        if text or any(part.inline_data for part in parts):
            role: Role = "context" if self.state.subagent else "user"
            thread.say(message.id, role, text or IMAGE_ONLY, at)
        elif (summary := spoken(parts).strip()).startswith("<state_snapshot>"):
            thread.summarise(message.id, summary, at)
        else:
            thread.left_out.append(message.id)

    def _take_reply(self, message: _Message, at: int | None) -> None:
        thread, parts = self.state.thread, _parts(message.content)
        thoughts = [
            line for one in message.thoughts or () for line in (one.subject, one.description)
        ]
        thoughts = thoughts or [part.text for part in parts if part.thought]
        thread.say(f"{message.id}:thoughts", "thinking", "\n".join(filter(None, thoughts)), at)
        thread.say(message.id, "assistant", spoken(parts), at)
        calls = message.tool_calls or [part.function_call for part in parts if part.function_call]
        for index, call in enumerate(all_checked(calls, Call, self.skipped)):
            id = call.id or f"{message.id}:{index}"
            thread.call(id, call.name, call.args, at, tools=TOOLS)
            failed = call.status in ("error", "cancelled")
            if call.result or failed:
                results = call.result if isinstance(call.result, list) else [call.result]
                responses = [dig(result, "functionResponse") or result for result in results]
                ended = times.recorded(call.timestamp) or at
                self._take_result(id, responses, ended, failed)

    def _take_result(self, call: str, responses: list[Any], at: int | None, failed: bool) -> None:
        errors = [dig(response, "response", "error") for response in responses]
        text = "\n".join(filter(None, map(output_of, responses)))
        text = text.removeprefix("<untrusted_context>\n").removesuffix("\n</untrusted_context>")
        add_result(self.state.thread, call, text, at, failed=failed or any(errors))

    def _take_patch(self, patch: dict[str, Any]) -> None:
        """A patch is the model's view on resume. It drops or pads real prompts, so they stay."""
        updates = checked(patch.get("updates", []), list[Any], self.skipped) or []
        for update in all_checked(updates, _Update, self.skipped):
            seen = self.state.seen.get(update.id)
            if seen and seen.type == "gemini":
                self.state.thread.say(
                    update.id, "assistant", spoken(_parts(update.content)), seen.at
                )

    def _rewind(self, target: str) -> None:
        state = self.state
        if target not in state.seen:
            self.skipped[DAMAGED] += 1
        while target in state.seen:
            _, last = state.seen.popitem()
            if last.made:
                state.thread.abandoned.append(last.made)


def add_result(thread: Thread, call: str, text: str, at: int | None, *, failed: bool) -> None:
    exit_code = None
    if thread.action_of(call) == "shell":  # newer versions state the code only if it is not 0
        stated = _EXIT_CODE.findall(text)
        exit_code = int(stated[-1]) if stated else None if failed else 0
    thread.result(call, text, at, exit_code=exit_code, failed=failed)


def typed(parts: list[Part]) -> str:
    """A prompt, less what the client adds and the files that it names with `@`."""
    texts = (prompts.unwrapped(spoken([part])) for part in parts)
    return "\n".join(filter(None, texts)).partition(_REFERENCED_FILES)[0].strip()


def _parts(content: str | list[str | Part] | Part) -> list[Part]:
    listed = content if isinstance(content, list) else [content]
    return [Part(part) if isinstance(part, str) else part for part in listed]


def spoken(parts: list[Part]) -> str:
    return "\n".join(part.text for part in parts if part.text and not part.thought)


def output_of(response: object) -> str:
    body = dig(response, "response")
    if body is None:  # a plain part, such as a file's text
        return text_of_parts([response])
    return as_text(dig(body, "error") or dig(body, "output") or body)


def _project_folder(chat: Path, project_hash: str | None, files: Iterable[str]) -> str | None:
    """Old versions record only a hash of the folder, so each likely folder is tried against it."""
    project = next((up.parent for up in chat.parents[:2] if up.name == "chats"), chat.parent)
    with suppress(OSError):
        return file_text(project / ".project_root") or None
    names = mapping(dig(side_file(project.parent.parent / "projects.json"), "projects"))
    paths = (PurePosixPath(file) if file[:1] == "/" else PureWindowsPath(file) for file in files)
    folders = {str(folder): None for path in paths for folder in path.parents}
    folders |= names
    matching = (
        folder
        for folder, name in folders.items()
        if name == project.name or sha256(folder.encode()).hexdigest() == project_hash
    )
    return next(matching, None)
