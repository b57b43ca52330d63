"""`agent-transcripts`: what both agents write, with no ids, tool results or project."""

import os
import re
from collections.abc import Iterator
from glob import escape
from pathlib import Path

from crystal_mcp.sources.base import Message, Session
from crystal_mcp.sources.editors import profile
from crystal_mcp.sources.editors.chats import Chat, turns_of
from crystal_mcp.sources.editors.cursor.calls import TRANSCRIPT
from crystal_mcp.sources.editors.cursor.dialogue import Dialogue
from crystal_mcp.sources.reading.jsonl import all_records, first_records
from crystal_mcp.sources.reading.records import DAMAGED, side_file
from crystal_mcp.text.values import Record, dig, string, well_formed

FOLDER = "agent-transcripts"

_OTHER_FOLDERS = re.compile(r"[/\\](?:workspaceStorage|globalStorage|\.cursor)[/\\]")
_SPEAKER = re.compile(r"^(user|assistant):[ \t]*$", re.M)
_BLOCK = re.compile(r"^\[(Thinking|Tool call|Tool result)] ?", re.M)
_ARGUMENT = re.compile(r"^ {2}(\w+): ?", re.M)
_UNINDENTED = re.compile(r"\n\n(?=\S)")
_ABSOLUTE_PATH = re.compile(r"(?:\b[A-Za-z]:)?[/\\][^\s\"';]+")


def is_one(path: str) -> bool:
    if FOLDER in path:
        return path.endswith((".jsonl", ".txt"))
    if not path.endswith(".jsonl") or _OTHER_FOLDERS.search(path):
        return False
    return any(
        record.keys() == {"role", "message"} and dig(record, "message", "content")
        for record in first_records(Path(path), 3)
    )


def read(id: str, path: Path) -> Chat:
    parent = well_formed(path.parent.parent.name) if path.parent.name == "subagents" else None
    session = Session(id, None if parent == FOLDER else parent)
    dialogue = Dialogue(session)
    if path.suffix == ".txt":
        _take_text(dialogue, path.read_text("utf-8-sig", "replace"))
    else:
        for line in all_records(path, '{"role":', dialogue.skipped):
            if "role" in line:
                dialogue.take(line["role"], dig(line, "message", "content"))
            elif "type" not in line:  # which marks a control line
                dialogue.skipped[DAMAGED] += 1
    turns = turns_of(dialogue.thread, dialogue.skipped)
    home = next((folder.parent for folder in path.parents if folder.name == FOLDER), None)
    if turns and home and not session.cwd:
        session.cwd = _project(home, session.parent_id or id, dialogue.thread.messages)
    return Chat(path, session, turns, dialogue.skipped, TRANSCRIPT, len(turns))


def _take_text(dialogue: Dialogue, text: str) -> None:
    for role, body in _sections(_SPEAKER, text):
        if role == "user":
            dialogue.take(role, body)
        elif role:
            dialogue.take(role, list(_blocks(body, str(len(dialogue.thread.messages)))))


def _blocks(body: str, id: str) -> Iterator[Record]:
    call = id
    for number, (kind, text) in enumerate(_sections(_BLOCK, body)):
        # Nothing closes a block, but the reply goes on unindented after an empty line.
        inside, *after = _UNINDENTED.split(text, maxsplit=1) if kind else ("", text)
        name, _, details = inside.partition("\n")
        if kind == "Thinking":
            yield {"type": "thinking", "text": inside}
        elif kind == "Tool call":
            call = f"{id}.{number}"
            given = {key: value.strip() for key, value in _sections(_ARGUMENT, details) if key}
            yield {"type": "tool_use", "toolCallId": call, "name": name.strip(), "input": given}
        elif kind == "Tool result":
            yield {"type": "tool-result", "toolCallId": call, "result": details.strip()}
        yield {"type": "text", "text": "".join(after)}


def _sections(heading: re.Pattern[str], text: str) -> Iterator[tuple[str, str]]:
    """Each heading with its text. What comes before the first has an empty heading."""
    parts = ["", *heading.split(text)]
    return zip(parts[::2], parts[1::2], strict=True)


def _project(slugged: Path, id: str, messages: list[Message]) -> str | None:
    """The folder's name cannot be turned back into a path, only compared with known ones."""
    trusted = string(dig(side_file(slugged / ".workspace-trusted"), "workspacePath"))
    if trusted:
        return profile.path_of(trusted)
    root, slug = slugged.parent.parent, _slug(slugged.name)
    for meta in root.glob(f"chats/*/{escape(id)}/meta.json"):
        folder = string(dig(side_file(meta), "cwd"))
        if folder:
            return profile.path_of(folder)
    for path in _known_paths(root.parent, messages):
        ends = [separator.start() for separator in re.finditer(r"[/\\]|$", path[:1000])]
        folder = next((path[:end] for end in ends if _slug(path[:end]) == slug), "")
        if folder:
            return profile.path_of(folder)
    return None


def _known_paths(home: Path, messages: list[Message]) -> Iterator[str]:
    for message in messages:
        if message.role == "tool_call":
            yield from message.files or _ABSOLUTE_PATH.findall(message.text[:2000])
    for settings in profile.settings_folders(home, os.environ):
        for window in settings.glob(f"Cursor/User/{profile.WINDOWS}/*"):
            yield profile.project_of(window) or ""


def _slug(path: str) -> str:
    return re.sub(r"[^A-Za-z0-9]+", "-", path).strip("-").lower()
