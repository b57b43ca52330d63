"""The sessions that the editor kept as plain JSON, often under several keys at once."""

from collections import Counter
from pathlib import Path

from crystal_mcp.sources.base import Session
from crystal_mcp.sources.editors.chats import Chat, text_id, turns_of
from crystal_mcp.sources.editors.items import ItemChats
from crystal_mcp.sources.reading.records import objects, prose, unknown
from crystal_mcp.sources.thread import LONGEST_TITLE, Thread, as_title
from crystal_mcp.sources.tools import Toolset
from crystal_mcp.text import times
from crystal_mcp.text.values import Record, as_text, dig, string

PARTIAL = " (latest messages only)"

_TOOLS = Toolset(
    {
        "edit": "edit_file_fast_apply update_file write_to_file delete_file rename_file",
        "read": "view_files view_file",
        "shell": "run_command",
        "search": "search_codebase search_by_regex list_dir",
    },
    {"old_string": "old_str", "new_string": "new_str"},
)


def _read(data: Record, session: Session, place: Path) -> Chat:
    thread, skipped = Thread(session), Counter[str]()
    messages = objects(data.get("messages"), skipped)
    at = times.recorded(data.get("createdAt"))
    for message in _in_order(messages):
        text = prose(message, "content", skipped)
        id = string(message.get("turnId")) or text_id(text)
        if message.get("role") == "assistant":  # its own time is unreliable
            _take_reply(thread, id, message, text, at, skipped)
        elif message.get("role") != "user":
            skipped[unknown("role", message.get("role"))] += 1
        elif text.strip():
            at = times.recorded(message.get("timestamp")) or at
            thread.open_turn(id, "user", text, at)
    thread.retitle(string(data.get("title")) or string(data.get("name")))
    if data.get("hasMore") is True and thread.messages:
        title = session.title or as_title(thread.messages[0].text)
        session.title = title[: LONGEST_TITLE - len(PARTIAL)] + PARTIAL
    return Chat(place, session, turns_of(thread, skipped), skipped, progress=len(messages))


def _in_order(messages: list[Record]) -> list[Record]:
    if all(isinstance(message.get("turnIndex"), int) for message in messages):
        return sorted(messages, key=lambda message: message["turnIndex"])
    return messages


def _take_reply(
    thread: Thread, id: str, message: Record, text: str, at: int | None, skipped: Counter[str]
) -> None:
    task = message.get("agentTaskContent")
    said: set[str] = set()

    def say(reasoning: object, words: object) -> None:
        thread.say(id, "thinking", string(reasoning), at)
        words = string(words).strip()
        if words not in said:  # the answer may be in two places
            said.add(words)
            thread.say(id, "assistant", words, at)

    say(message.get("reasoningContent"), "")
    say(dig(task, "proposalReasoningContent"), dig(task, "proposal"))
    say(dig(task, "guideline", "reasoningContent"), dig(task, "guideline", "thought"))
    for number, item in enumerate(objects(dig(task, "guideline", "planItems"), skipped)):
        tool, call = prose(item, "toolName", skipped), f"{id}/{number}"
        summary = dig(item, "params", "summary") if tool == "finish" else None
        say(item.get("reasoningContent"), prose(item, "thought", skipped) or summary)
        if tool and tool != "finish":
            thread.call(call, tool, item.get("params"), at, tools=_TOOLS)
            error = string(dig(item, "result", "error_message"))
            output = error or as_text(dig(item, "result", "data") or None)
            thread.result_if_any(call, output, at, failed=bool(error))
    say(None, text)


SESSIONS = ItemChats(
    [
        "memento/icube-ai-agent-storage*",
        "memento/icube-ai-ng-chat-storage*",
        "memento/icube-ai-chat-storage*",
        "chatHistoryNeedToBeMigrated*",
    ],
    _read,
    id_key="sessionId",
    list_key="list",
)
