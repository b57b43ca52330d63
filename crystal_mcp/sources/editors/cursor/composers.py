"""The editor's chats: tabs in the first generation, and composers since.

Tabs are in each window's own database. A composer is a `composerData` row, with its bubbles inline
or in rows of their own.
"""

from collections import Counter, defaultdict
from collections.abc import Iterator
from pathlib import Path
from typing import Any, TypedDict

import apsw
from msgspec import json

from crystal_mcp.sources.base import Message, Role, Session
from crystal_mcp.sources.editors.chats import Chat, Turn, text_id, turns_of
from crystal_mcp.sources.editors.cursor import calls, lists, survey
from crystal_mcp.sources.editors.cursor.calls import COMPOSER, TAB
from crystal_mcp.sources.editors.items import ItemChats
from crystal_mcp.sources.editors.profile import path_of
from crystal_mcp.sources.reading.records import DAMAGED, objects, prose, unknown
from crystal_mcp.sources.thread import IMAGE_ONLY, Thread
from crystal_mcp.text import times
from crystal_mcp.text.values import Record, dig, listed, loaded, mapping, string

USER, ASSISTANT = 1, 2
MISSING = "missing or damaged message"


class _Bubble(TypedDict, total=False):
    """The fields that matter. The rest is attached context, and most of the bytes."""

    type: Any
    text: Any
    thinking: Any
    images: Any
    createdAt: Any
    timingInfo: Any
    toolFormerData: Any
    codeBlocks: Any


_BUBBLE = json.Decoder(_Bubble)


def read(id: str, path: Path, db: apsw.Connection) -> Chat:
    """Bubbles are fetched as the turns are iterated, so `db` must stay open until then."""
    skipped: Counter[str] = Counter()
    composer = loaded(survey.value(db, f"composerData:{id}"))
    if not isinstance(composer, dict):
        return Chat(path, Session(id), [], Counter([DAMAGED]))
    headers = objects(composer.get("fullConversationHeadersOnly"), skipped)
    entries = headers or objects(composer.get("conversation"), skipped)
    if not entries:
        return Chat(path, Session(id), [], skipped)

    composer = lists.header(id, path, db) | {key: v for key, v in composer.items() if v}
    parent = string(dig(composer, "subagentInfo", "parentComposerId"))
    session = Session(id, parent or survey.of(path).parents.get(id))
    reader = _Reader(db, session, composer, skipped, inline=not headers)
    whole = not skipped and all(string(entry.get("bubbleId")) for entry in entries)
    if not reader.has_messages(entries):
        return Chat(path, session, [], skipped)
    session.title = string(composer.get("name")).strip() or None
    session.cwd = lists.project(id, composer, path)
    session.branch = _branch(composer)
    return Chat(path, session, reader.turns(entries), skipped, COMPOSER, len(entries), whole)


class _Reader:
    def __init__(
        self,
        db: apsw.Connection,
        session: Session,
        composer: Record,
        skipped: Counter[str],
        *,
        inline: bool,
    ) -> None:
        self._db, self._session, self._skipped, self._inline = db, session, skipped, inline
        briefed = session.parent_id or composer.get("isSubagent")
        self._prompt_role: Role = "context" if briefed else "user"
        self._at = times.recorded(composer.get("createdAt"))
        self._updated_at = times.recorded(composer.get("lastUpdatedAt"))
        self._edited: defaultdict[str, list[object]] = defaultdict(list)
        for uri, state in mapping(composer.get("originalFileStates")).items():
            self._edited[string(dig(state, "firstEditBubbleId"))].append(uri)

    def has_messages(self, entries: list[Record]) -> bool:
        """False for a draft, and for a chat whose rows are gone: its transcript may do better."""
        missing = 0
        for bubble in map(self._fetch, entries):
            missing += bubble is None
            if bubble and (bubble.get("text") or bubble.get("images")):
                return True
        self._skipped.update([MISSING] * missing)
        return False

    def turns(self, entries: list[Record]) -> list[Turn]:
        groups: list[list[Record]] = []
        for entry in entries:
            if entry.get("type") == USER or not groups:
                groups.append([])
            groups[-1].append(entry)
        return [
            Turn(string(group[0].get("bubbleId")), self._messages(group, last=group is groups[-1]))
            for group in groups
        ]

    def _messages(self, entries: list[Record], *, last: bool) -> Iterator[Message]:
        thread = Thread(self._session)
        # A prompt often has no time, while its reply says when it was sent.
        opening = (at for entry in entries[:3] if (at := _time(self._fetch(entry))))
        self._at = next(opening, None) or (self._updated_at if last else None) or self._at
        for entry in entries:
            bubble = self._fetch(entry)
            if bubble is None:
                self._skipped[MISSING] += 1
            else:
                self._at = _time(bubble) or self._at
                self._take(thread, string(entry.get("bubbleId")), bubble)
                yield from thread.drain().messages

    def _take(self, thread: Thread, id: str, bubble: Record) -> None:
        text = prose(bubble, "text", self._skipped).strip()
        if bubble.get("type") == USER:
            if text or bubble.get("images"):
                thread.open_turn(id, self._prompt_role, text or IMAGE_ONLY, self._at)
        elif bubble.get("type") == ASSISTANT:
            thread.say(id, "thinking", string(dig(bubble, "thinking", "text")), self._at)
            thread.say(id, "assistant", text, self._at)
        else:
            self._skipped[unknown("message type", bubble.get("type"))] += 1
            return
        # Before there were tools, an edit was a block of code with a file's name on it.
        blocks = [dig(block, "uri") for block in listed(bubble.get("codeBlocks"))]
        if text and (files := [*filter(None, map(path_of, blocks + self._edited[id]))]):
            thread.messages[-1].action, thread.messages[-1].files = "edit", sorted(set(files))
        if string(dig(bubble, "toolFormerData", "name")):
            calls.take_bubble(thread, id, bubble["toolFormerData"], self._at)

    def _fetch(self, entry: Record) -> Record | None:
        if self._inline:
            return entry
        key = survey.bubble_key(self._session.id, entry)
        bubble = loaded(survey.value(self._db, key), _BUBBLE)
        return bubble if isinstance(bubble, dict) else None


def _time(bubble: Record | None) -> int | None:
    timing = dig(bubble, "timingInfo")
    return (
        times.recorded(dig(bubble, "createdAt"))
        or times.recorded(dig(timing, "clientRpcSendTime"))
        or times.recorded(dig(timing, "clientEndTime"))
    )


def _branch(composer: Record) -> str | None:
    for repository in listed(composer.get("trackedGitRepos")):
        for branch in reversed(listed(dig(repository, "branches"))):
            name = string(dig(branch, "branchName"))
            if name:
                return name
    return None


def _read_tab(tab: Record, session: Session, place: Path) -> Chat:
    thread, skipped = Thread(session), Counter[str]()
    thread.retitle(string(tab.get("chatTitle")))
    at = times.recorded(tab.get("lastSendTime"))
    for bubble in objects(tab.get("bubbles"), skipped):
        text = prose(bubble, "text", skipped) or string(bubble.get("rawText"))
        id = string(bubble.get("id")) or text_id(text)
        if bubble.get("type") == "ai":
            thread.say(id, "assistant", text, at)
        elif bubble.get("type") != "user":
            skipped[unknown("message type", bubble.get("type"))] += 1
        elif text.strip():  # the last one is the empty input box
            thread.open_turn(id, "user", text, at)
    return Chat(place, session, turns_of(thread, skipped), skipped, TAB, at or 0)


TABS = ItemChats(
    ["workbench.panel.aichat.view.aichat.chatdata"], _read_tab, id_key="tabId", list_key="tabs"
)
