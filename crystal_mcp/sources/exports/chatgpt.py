"""ChatGPT's export: each conversation is a tree of messages, of which one branch is live."""

import re
from collections import Counter
from typing import Any

from msgspec import Struct

from crystal_mcp.sources.base import Session
from crystal_mcp.sources.exports.export import Export, live_branch, pending_call, take_tree
from crystal_mcp.sources.reading.records import DAMAGED, checked, unknown
from crystal_mcp.sources.thread import IMAGE_ONLY, Thread
from crystal_mcp.sources.tools import Toolset
from crystal_mcp.text import times
from crystal_mcp.text.values import as_text, decoded, dig, listed, text_of_parts

_SPOKEN = ("text", "multimodal_text", "code", "execution_output", "system_error")
_REASONING = ("thoughts", "reasoning_recap")
_SILENT = ("user_editable_context", "model_editable_context", "tether_", "sonic_webpage")
_CITATION = re.compile("\ue200([^\ue200\ue201]*)\ue201|【[\\d:]+†[^【】]*】|[\ue203\ue204]")
_TOOLS = Toolset({"web": "browser web web.run"})


class _Conversation(Struct):
    id: str | None = None
    conversation_id: str | None = None
    title: Any = None
    create_time: Any = None
    update_time: Any = None
    current_node: Any = None
    mapping: dict[str, Any] | None = None


class _Author(Struct):
    role: str


class _Thought(Struct):
    summary: str | None = None
    content: str | None = None


class _Content(Struct):
    content_type: str
    parts: list[str | dict[str, Any]] | None = None
    text: str | None = None
    content: Any = None
    thoughts: list[_Thought] | None = None


class _Message(Struct):
    author: _Author
    content: _Content
    recipient: str | None = None
    metadata: Any = None


class _Node(Struct):
    message: _Message | None = None


class ChatGpt(Export):
    name = "chatgpt"
    display_name = "ChatGPT"
    version = 2

    def read_conversation(self, value: Any, skipped: Counter[str]) -> Thread | None:
        conversation = checked(value, _Conversation, skipped)
        if not conversation:
            return None
        id = conversation.conversation_id or conversation.id
        if not id:
            skipped[DAMAGED] += 1
            return None
        thread = Thread(Session(id, as_of=times.recorded(conversation.update_time)))
        thread.retitle(as_text(conversation.title))
        nodes, at = conversation.mapping or {}, times.recorded(conversation.create_time)
        created = {
            id: times.recorded(dig(node, "message", "create_time")) for id, node in nodes.items()
        }

        def take(id: str) -> None:
            nonlocal at
            at = created[id] or at
            node = checked(nodes[id], _Node, skipped)
            if node and node.message:
                _take(thread, id, node.message, at, skipped)

        parents = _parents(nodes, skipped)
        live = live_branch(parents, created, conversation.current_node)
        # Where links are broken, a message off the live branch may never have been replaced.
        take_tree(thread, {} if skipped else parents, live, take)
        return thread


def _parents(nodes: dict[str, Any], skipped: Counter[str]) -> dict[str, str | None]:
    parents: dict[str, str | None] = {}
    for id, node in nodes.items():
        parent = as_text(dig(node, "parent"))
        parents[id] = parent if parent in nodes else None
    broken_links = list(parents.values()).count(None) - 1
    if broken_links > 0:
        skipped[DAMAGED] += broken_links
        for id, node in nodes.items():  # older exports also link the other way
            for child in map(as_text, listed(dig(node, "children"))):
                if child in parents:
                    parents[child] = parents[child] or id
    return parents


def _take(
    thread: Thread, id: str, message: _Message, at: int | None, skipped: Counter[str]
) -> None:
    role, content, kind = message.author.role, message.content, message.content.content_type
    hidden = dig(message.metadata, "is_visually_hidden_from_conversation") is True
    if hidden or role == "system" or kind.startswith(_SILENT):
        return
    text = content.text or text_of_parts(content.parts)
    if kind in _REASONING:
        lines = [line for one in content.thoughts or () for line in (one.summary, one.content)]
        thread.say(id, "thinking", text_of_parts([*lines, content.content]), at)
    elif kind not in _SPOKEN and not text.strip():
        skipped[unknown("content", kind)] += 1
    elif content.text is None and content.parts is None:
        skipped[DAMAGED] += 1
    elif role == "user":
        if text.strip() or any(isinstance(part, dict) for part in content.parts or ()):
            thread.open_turn(id, "user", text.strip() or IMAGE_ONLY, at)
    elif role == "tool":
        if text.strip():
            thread.result(
                pending_call(thread) or id, _uncited(text), at, failed=kind == "system_error"
            )
    elif role != "assistant":
        skipped[unknown("role", role)] += 1
    elif message.recipient and message.recipient != "all":
        thread.call(id, message.recipient, text, at, tools=_TOOLS)
    else:
        thread.say(id, "assistant", _uncited(text), at)


def _uncited(text: str) -> str:
    return text if text.isascii() else _CITATION.sub(_entity_name, text)


def _entity_name(mark: re.Match[str]) -> str:
    """Most marks cite a source. An entity's stands for its name in the sentence."""
    kind, _, details = (mark[1] or "").partition("\ue202")
    fields = decoded(details) if kind == "entity" else None
    return as_text(fields[1]) if isinstance(fields, list) and len(fields) > 1 else ""
