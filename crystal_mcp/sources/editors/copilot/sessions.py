"""A session, however it was stored: a list of requests, each a prompt with its reply."""

import re
from collections import Counter
from pathlib import Path

from crystal_mcp.sources.base import Message, Session
from crystal_mcp.sources.editors.chats import Chat, Turn, text_id
from crystal_mcp.sources.editors.copilot import calls
from crystal_mcp.sources.editors.profile import path_of
from crystal_mcp.sources.reading.records import DAMAGED, objects, prose, unknown
from crystal_mcp.sources.thread import Thread
from crystal_mcp.text import times
from crystal_mcp.text.values import Record, dig, listed, string, text_of_parts

RICHER_THAN_EVENTS = 1

_SILENT_PARTS = """thinking toolInvocation toolInvocationSerialized prepareToolInvocation undoStop
    progressMessage progressTask progressTaskSerialized mcpServersStarting confirmation command
    elicitation elicitation2 elicitationSerialized questionCarousel warning info hook treeData
    extensions pullRequest multiDiffData workspaceEdit clearToPreviousToolInvocation""".split()
_EDIT = "\0"
_EMPTY_FENCE = re.compile(r"`{3,9}[\w+#-]*\s*\0[\s\0]*`{3,9}|\0")


def read(data: Record, session: Session, place: Path) -> Chat:
    skipped: Counter[str] = Counter()
    session.title = string(data.get("customTitle")).strip() or None
    # An export or a fork repeats the requests under another session id.
    session.lineage = opening(data)
    at = times.recorded(data.get("creationDate"))
    turns = []
    requests = objects(data.get("requests"), skipped)
    whole = not skipped
    for request in requests:
        if not request.get("hiddenFromTranscript"):
            at = times.recorded(request.get("timestamp")) or at
            turns.append(_turn(request, Thread(session), at, skipped))
    turns = [turn for turn in turns if turn.messages]
    return Chat(place, session, turns, skipped, RICHER_THAN_EVENTS, at or 0, whole)


def opening(data: Record) -> str | None:
    """A key for the session's first request, which its exports and forks share."""
    first = next(iter(listed(data.get("requests"))), None)
    id = string(dig(first, "requestId"))
    if id:
        return id
    return text_id(str(first)) if first else None


def _turn(request: Record, thread: Thread, at: int | None, skipped: Counter[str]) -> Turn:
    message = request.get("message")
    text = message if isinstance(message, str) else dig(message, "text")
    if not isinstance(text, str):
        skipped[DAMAGED] += 1
    text = string(text).strip()
    id = string(request.get("requestId")) or text_id(text)
    if text:
        typed = not (request.get("isSystemInitiated") or request.get("confirmation"))
        thread.open_turn(id, "user" if typed else "context", text, at)

    replied_at = times.recorded(dig(request, "modelState", "completedAt")) or at
    reply = _Reply(thread, id, replied_at, calls.Rounds(request), skipped)
    response = request.get("response")
    for part in objects([{"value": response}] if isinstance(response, str) else response, skipped):
        reply.take(part)
    reply.flush()
    error = string(dig(request, "result", "errorDetails", "message"))
    if error not in ("", "Canceled"):
        # Searchable, yet not passed off as the model's answer.
        thread.result(id, error, replied_at, failed=True)
    return Turn(id, thread.messages)


class _Reply:
    """Text comes in pieces, with file references and edits in the middle of sentences."""

    def __init__(
        self, thread: Thread, id: str, at: int | None, rounds: calls.Rounds, skipped: Counter[str]
    ) -> None:
        self._thread, self._id, self._at = thread, id, at
        self._rounds, self._skipped = rounds, skipped
        self._text: list[str] = []
        self._edits: list[Record] = []
        self._editing: Message | None = None

    def take(self, part: Record) -> None:
        kind = part.get("kind")
        if kind is None:
            self._text.append(prose(part, "value", self._skipped))
        elif kind in ("markdownContent", "markdownVuln"):
            self._text.append(prose(part.get("content"), "value", self._skipped))
        elif kind == "inlineReference":
            self._text.append(_reference(part))
        elif kind in ("textEditGroup", "codeblockUri", "notebookEditGroup"):
            self._text.append(_EDIT)
            self._edits.append(part)
        elif kind == "thinking" and (thought := text_of_parts(part.get("value"))):
            self.flush()
            self._thread.say(self._id, "thinking", thought, self._at)
        elif kind == "toolInvocationSerialized" and part.get("toolId") != calls.INNER_EDIT:
            self.flush()
            call = calls.take(self._thread, part, self._rounds, self._at)
            self._editing = call if call.action == "edit" else None
        elif kind not in _SILENT_PARTS:
            self._skipped[unknown("part", kind)] += 1

    def flush(self) -> None:
        text = _EMPTY_FENCE.sub("", "".join(self._text))
        self._thread.say(self._id, "assistant", text, self._at)
        for edit in self._edits:
            path = path_of(edit.get("uri"))
            if path:
                if not self._editing:  # in edit mode, no tool makes them
                    self._thread.call(self._id, "edit", {}, self._at)
                    self._editing = self._thread.messages[-1]
                calls.add_edit(self._editing, path, edit)
        self._text, self._edits = [], []


def _reference(part: Record) -> str:
    target = part.get("inlineReference")
    name = string(part.get("name")) or string(dig(target, "name"))
    if name:
        return name
    uri = dig(target, "uri") or dig(target, "location", "uri") or target
    return (path_of(uri) or "").rstrip("/").rpartition("/")[2]
