"""Keeps the store in step with a chat that is edited in place, and may lie in several places.

A log only grows, but an editor rewrites replies as they stream and removes the turns that are
undone. So the cursor holds a checksum of each stored message. What is new or has grown is
handed over, and what the chat no longer says is abandoned.
"""

import os
from collections import Counter, deque
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple
from zlib import crc32

from msgspec import Struct, field, msgpack, structs

from crystal_mcp.sources.base import Batch, Excerpt, Message, Session
from crystal_mcp.sources.thread import Thread
from crystal_mcp.text.trimming import fingerprint, key_of

BATCH_CHARACTERS = 4 << 20
OPEN_TURNS = 2
"""Only the last turns are read again: the end of a reply may be saved after the next prompt."""


class Turn(NamedTuple):
    id: str
    messages: Iterable[Message]
    """Not iterated if the turn is stored already, so a generator saves the reading."""


@dataclass
class Chat:
    """One place's copy of a chat."""

    place: Path
    session: Session
    turns: Sequence[Turn]
    skipped: Counter[str]
    form: int = 0
    """Of two copies the richer form wins, and replaces all that came from the other."""
    progress: int = 0
    """Decides between copies of one form: the later has more."""
    whole: bool = False
    """Whether a turn that is not here was undone, rather than trimmed, summarised or damaged."""


def turns_of(thread: Thread, skipped: Counter[str]) -> list[Turn]:
    """A thread's messages by turn. A draft has no prompt, and so no turns."""
    if not thread.turns and not skipped:
        return []
    turns: list[list[Message]] = []
    for message in thread.messages:
        if message.role in ("user", "context") or not turns:
            turns.append([])
        turns[-1].append(message)
    return [Turn(messages[0].id, messages) for messages in turns]


def text_id(text: str) -> str:
    """An id for a record that has none. Its position will not do, since a rewrite changes that."""
    return f"{key_of(text) % 2**64:016x}"


class _Mark(Struct, array_like=True, gc=False):
    """A stored message. One that is stored a second time has a new reading, and so a new id."""

    turn: int
    number: int
    reading: int
    length: int = 0
    checksum: int = 0

    @property
    def id(self) -> str:
        return f"{self.turn}/{self.number}/{self.reading}"

    def is_start_of(self, message: Message) -> bool:
        return self.checksum == _checksum(message, self.length)


class _Cursor(Struct):
    place: int = 0
    rank: tuple[int, int] = (-1, 0)
    reading: int = 0
    marks: list[_Mark] = field(default_factory=list)
    skipped: dict[str, int] = field(default_factory=dict)


def follow(copies: Sequence[Chat], cursor: bytes | None) -> Iterator[Batch]:
    """The new messages of the best of `copies`. Nothing, if a better copy was stored before."""
    saved = msgpack.decode(cursor, type=_Cursor) if cursor else _Cursor()
    filled = [chat for chat in copies if chat.turns]
    best = max(filled, key=_rank, default=None)
    update = _Update(saved, copies, from_start=cursor is None)
    if best and (_rank(best) >= saved.rank or saved.place in map(_place, filled)):
        yield from update.take(best)
    yield update.batch()


class _Update:
    def __init__(self, cursor: _Cursor, copies: Sequence[Chat], *, from_start: bool) -> None:
        self._cursor, self._copies, self._from_start = cursor, copies, from_start
        self._unmet: deque[_Mark] = deque()
        self._messages: list[Message] = []
        self._abandoned: list[_Mark] = []
        self._session: Session | None = None
        self._characters = 0

    def take(self, chat: Chat) -> Iterator[Batch]:
        turns = _by_key(chat.turns)
        self._begin(chat, turns)
        still_open = list(dict.fromkeys(mark.turn for mark in self._unmet))[-OPEN_TURNS:]
        for key, turn in turns.items():
            if self._next_is_in(key) and key not in still_open:
                self._cursor.marks += self._rest_of(key)
                continue
            for number, message in enumerate(turn.messages):
                self._meet(message, _Mark(key, number, self._cursor.reading))
                if self._characters > BATCH_CHARACTERS:
                    yield self.batch()
            (self._abandoned if chat.whole else self._cursor.marks).extend(self._rest_of(key))

    def batch(self) -> Batch:
        cursor = self._cursor
        abandoned = [(mark.id, mark.id) for mark in self._abandoned]
        excerpts = [Excerpt(self._session, self._messages, abandoned)] if self._session else []
        # The same damage is met at every reading, and must be counted once.
        met = sum((chat.skipped for chat in self._copies), Counter[str]())
        skipped = met - Counter(cursor.skipped)
        cursor.skipped = dict(met | Counter(cursor.skipped))
        saved = msgpack.encode(structs.replace(cursor, marks=[*cursor.marks, *self._unmet]))
        batch = Batch(excerpts, saved, self._from_start, skipped)
        self._messages, self._abandoned, self._characters, self._from_start = [], [], 0, False
        return batch

    def _begin(self, chat: Chat, turns: dict[int, Turn]) -> None:
        cursor = self._cursor
        replaces = cursor.place != _place(chat) and cursor.rank[0] != chat.form
        stored, cursor.marks = cursor.marks, []
        for mark in stored:
            if mark.turn in turns and not replaces:
                self._unmet.append(mark)
            else:
                (self._abandoned if replaces or chat.whole else cursor.marks).append(mark)
        cursor.place, cursor.rank, cursor.reading = _place(chat), _rank(chat), cursor.reading + 1
        self._session = chat.session

    def _meet(self, message: Message, mark: _Mark) -> None:
        if self._next_is_in(mark.turn) and self._unmet[0].is_start_of(message):
            mark = self._unmet.popleft()
            is_news = len(message.text) > mark.length
        else:  # new messages go last, so to keep the order all that follows is stored again
            self._abandoned += self._unmet
            self._unmet.clear()
            is_news = True
        if is_news:
            mark.length, mark.checksum = len(message.text), _checksum(message, len(message.text))
            self._messages.append(structs.replace(message, id=mark.id))
            self._characters += mark.length
        self._cursor.marks.append(mark)

    def _next_is_in(self, turn: int) -> bool:
        return bool(self._unmet) and self._unmet[0].turn == turn

    def _rest_of(self, turn: int) -> Iterator[_Mark]:
        while self._next_is_in(turn):
            yield self._unmet.popleft()


def _by_key(turns: Sequence[Turn]) -> dict[int, Turn]:
    seen: Counter[str] = Counter()
    keyed = {}
    for turn in turns:
        seen[turn.id] += 1
        keyed[key_of(f"{turn.id}#{seen[turn.id]}")] = turn
    return keyed


def _checksum(message: Message, length: int) -> int:
    return crc32(f"{message.role} {message.tool} {message.failed} {message.text[:length]}".encode())


def _rank(chat: Chat) -> tuple[int, int]:
    return chat.form, chat.progress


def _place(chat: Chat) -> int:
    return fingerprint(os.fsencode(chat.place))
