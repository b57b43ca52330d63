"""Claude.ai's export: one zip or, since August 2026, a manifest and the zips that it names."""

import re
from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import pairwise
from pathlib import Path
from typing import Any, Literal

from msgspec import Struct

from crystal_mcp.errors import InvalidInput
from crystal_mcp.sources.base import Batch, Session, SourceFile
from crystal_mcp.sources.exports.export import Export, live_branch, pending_call, take_tree
from crystal_mcp.sources.reading.records import DAMAGED, all_checked, checked, json_file, unknown
from crystal_mcp.sources.thread import IMAGE_ONLY, Thread
from crystal_mcp.sources.tools import Toolset
from crystal_mcp.text import times
from crystal_mcp.text.values import as_text, dig, text_of_parts

ATTACHMENT_ONLY = "[attachment]"

_PART = re.compile(r"conversations[\w-]*\.zip")
_UNSUPPORTED = re.compile(r"(?:```\n)?This block is not supported[^\n]*(?:\n```)?")
_SILENT_BLOCKS = ("image", "token_budget", "flag")
_TOOLS = Toolset({"web": "web_fetch", "shell": "bash_tool"})


class _Conversation(Struct):
    uuid: str
    chat_messages: list[Any]
    name: Any = None
    created_at: Any = None
    updated_at: Any = None
    current_leaf_message_uuid: Any = None


class _Block(Struct):
    type: str
    text: str | None = None
    thinking: str | None = None
    name: str | None = None
    id: str | None = None
    tool_use_id: str | None = None
    input: Any = None
    content: Any = None
    is_error: bool | None = None


class _Attachment(Struct):
    file_name: str | None = None
    extracted_content: str | None = None


class _Message(Struct):
    sender: Literal["human", "assistant"]
    text: str | None = None
    content: list[Any] | None = None
    attachments: list[Any] | None = None
    files: Any = None


class ClaudeAi(Export):
    name = "claude-ai"
    display_name = "Claude.ai"
    version = 2

    def recognises(self, path: Path) -> bool:
        return bool(_parts_named_by(path)) or super().recognises(path)

    def scan(self, path: str) -> Iterator[SourceFile]:
        for file in (Path(path), *_parts_named_by(Path(path))):
            if file.exists():
                yield from super().scan(str(file))

    def parse(self, key: str, paths: Sequence[Path], cursor: bytes | None) -> Iterator[Batch]:
        parts = _parts_named_by(paths[0])
        if not parts:
            return super().parse(key, paths, cursor)
        missing = [part.name for part in parts if not part.exists()]
        if missing:
            raise InvalidInput(
                f"This file only lists the export. Download {', '.join(missing)} from the links "
                "in it, into the same folder, and import it again."
            )
        return iter([Batch([])])

    def read_conversation(self, value: Any, skipped: Counter[str]) -> Thread | None:
        conversation = checked(value, _Conversation, skipped)
        if not conversation:
            return None
        if not conversation.uuid:
            skipped[DAMAGED] += 1
            return None
        thread = Thread(Session(conversation.uuid, as_of=times.recorded(conversation.updated_at)))
        thread.retitle(as_text(conversation.name))
        listed = enumerate(conversation.chat_messages)
        messages = {as_text(dig(one, "uuid")) or f"@{index}": one for index, one in listed}
        created = {id: times.recorded(dig(one, "created_at")) for id, one in messages.items()}
        branch, at = list(messages), times.recorded(conversation.created_at)
        parents: dict[str, str] = {}
        if any(dig(message, "parent_message_uuid") for message in messages.values()):
            leaf = conversation.current_leaf_message_uuid
            parents = _parents(messages, skipped)
            branch = live_branch(parents, created, leaf)

        def take(id: str) -> None:
            nonlocal at
            at = created[id] or at
            message = checked(messages[id], _Message, skipped)
            if message:
                _take(thread, id, message, at, skipped)

        take_tree(thread, {} if skipped else parents, branch, take)
        return thread


def _parts_named_by(path: Path) -> list[Path]:
    """The zips of conversations that belong beside `path`, if it is a manifest."""
    is_manifest = path.name.startswith("manifest") and path.suffix == ".json"
    listed = dig(json_file(path), "data_files") if is_manifest else None
    names = (
        [as_text(dig(entry, "filename")) for entry in listed] if isinstance(listed, list) else []
    )
    return [path.with_name(name) for name in names if _PART.fullmatch(name)]


def _parents(messages: dict[str, Any], skipped: Counter[str]) -> dict[str, str]:
    parents = {id: as_text(dig(one, "parent_message_uuid")) for id, one in messages.items()}
    root = next(iter(parents.values()))  # which each edit of the first prompt names too
    for previous, id in pairwise(messages):
        if parents[id] not in messages and parents[id] != root:
            skipped[DAMAGED] += 1
            if not parents[id]:
                parents[id] = previous
    return parents


def _take(
    thread: Thread, id: str, message: _Message, at: int | None, skipped: Counter[str]
) -> None:
    if message.content:
        blocks = all_checked(message.content, _Block, skipped)
    else:
        flat = message.text
        by_model = flat and message.sender == "assistant"
        blocks = [_Block("text", _UNSUPPORTED.sub("", flat or "") if by_model else flat)]
    if any(block.type == "text" and block.text is None for block in blocks):
        skipped[DAMAGED] += 1
    if message.sender == "assistant":
        for index, block in enumerate(blocks):
            _take_block(thread, f"{id}:{index}", block, at, skipped)
        return
    attachments = all_checked(message.attachments or (), _Attachment, skipped)
    text = text_of_parts([block.text for block in blocks]).strip()
    if text or attachments or message.files:
        thread.open_turn(id, "user", text or (ATTACHMENT_ONLY if attachments else IMAGE_ONLY), at)
    # Searchable like a file that an agent read, since they are not the user's words.
    for index, attachment in enumerate(attachments):
        call = f"{id}:attachment:{index}"
        thread.call(call, "attachment", attachment.file_name, at, "read")
        thread.result(call, attachment.extracted_content or "", at)


def _take_block(
    thread: Thread, id: str, block: _Block, at: int | None, skipped: Counter[str]
) -> None:
    if block.type == "text":
        thread.say(id, "assistant", block.text or "", at)
    elif block.type == "thinking":
        thread.say(id, "thinking", block.thinking or "", at)
    elif block.type == "tool_use":
        thread.call(block.id or id, block.name or "", block.input, at, tools=_TOOLS)
    elif block.type == "tool_result":
        call = block.tool_use_id or pending_call(thread) or id
        thread.result(call, text_of_parts(block.content), at, failed=bool(block.is_error))
    elif block.type not in _SILENT_BLOCKS:
        skipped[unknown("block", block.type)] += 1
