"""Reads each message of a Codex rollout once, though most are recorded twice.

A message is an event, which is what the user saw, and an item, which is what the model saw. Either
may come first, and their texts may differ. The event is preferred, since among the items injected
context looks like a prompt and a compaction summary like a reply. But some rollouts have only
items, so an item waits until it is clear that no event repeats it.
"""

from typing import Literal
from zlib import crc32

from msgspec import Struct, field

from crystal_mcp.sources.reading.outputs import cleaned


class Item(Struct, array_like=True):
    id: str
    is_prompt: bool
    text: str
    at: int | None
    ordinal: int = 0


class Pairing(Struct, omit_defaults=True):
    waiting: list[Item] = field(default_factory=list)
    released: list[int] = field(default_factory=list)
    """Checksums of this turn's items that were taken, in case their events come after all."""
    has_events: bool = False
    is_item_turn: bool = False
    """The latest prompt had no event, so its replies will have none."""
    has_prompt_event: bool = False
    """One has come since the model last spoke."""
    is_working: bool = False
    """The model's last act was a tool call."""
    spare_reply_events: int = 0

    def prompt_event(self, text: str) -> bool:
        """Whether the event is news."""
        self.waiting = [item for item in self.waiting if not item.is_prompt]
        is_news = not self._was_released(text)
        self.has_events = self.has_prompt_event = True
        self.is_item_turn, self.spare_reply_events, self.released = False, 0, []
        return is_news

    def reply_event(self, text: str) -> bool:
        """Whether the event is news."""
        self.has_prompt_event = self.is_working = False
        if self._was_released(text):
            return False
        replies = [item for item in self.waiting if not item.is_prompt]
        if replies:
            self.waiting.remove(replies[0])
        else:
            self.spare_reply_events += 1
        return True

    def add(self, item: Item) -> None:
        if item.is_prompt:
            is_injected = self.has_events and (self.is_working or item.text.startswith("<"))
            is_wanted = not self.has_prompt_event and not is_injected
        else:
            self.has_prompt_event = self.is_working = False
            is_wanted = not self.spare_reply_events
            self.spare_reply_events = max(self.spare_reply_events - 1, 0)
        if is_wanted:
            item.text = cleaned(item.text)  # it may wait in the cursor
            self.waiting.append(item)

    def end_turn(self) -> None:
        self.has_prompt_event = self.is_working = False
        self.spare_reply_events, self.released = 0, []

    def note_tool_call(self) -> None:
        self.has_prompt_event, self.is_working = False, True

    def drop_summary(self) -> None:
        """At a compaction, whose summary has just been recorded as if it were a reply."""
        if self.has_events and not self.is_item_turn:
            self.waiting.clear()
        elif self.has_waiting_reply:
            self.waiting.pop()

    @property
    def has_waiting_reply(self) -> bool:
        return bool(self.waiting) and not self.waiting[-1].is_prompt

    @property
    def has_waiting_turn(self) -> bool:
        """A prompt was answered, and neither had an event."""
        return self.has_waiting_reply and self.waiting[0].is_prompt

    def release(self, through: Literal["prompt", "reply", "all"]) -> list[Item]:
        """The waiting items up to the last of a kind, which no event has repeated."""
        kinds = {"prompt": (True,), "reply": (False,), "all": (True, False)}[through]
        ends = [n for n, item in enumerate(self.waiting, 1) if item.is_prompt in kinds]
        count = max(ends, default=0)
        due, self.waiting = self.waiting[:count], self.waiting[count:]
        for item in due:
            if item.is_prompt:
                self.is_item_turn, self.spare_reply_events, self.released = True, 0, []
            self.released = [*self.released[-20:], crc32(item.text.encode())]
        return due

    def _was_released(self, text: str) -> bool:
        if not self.released or (checksum := crc32(cleaned(text).encode())) not in self.released:
            return False
        self.released.remove(checksum)
        return True
