"""Chooses the messages that one page of a conversation shows, and how much of each."""

from bisect import bisect_left
from dataclasses import dataclass
from datetime import date, datetime
from typing import Literal

from crystal_mcp.interfaces.dashboard.pages import diffs
from crystal_mcp.models import Message, Transcript
from crystal_mcp.search.query import Query
from crystal_mcp.search.snippets import marks

WINDOW = 60
"""The messages rendered at a time, however long the conversation is."""
LEAD_IN = 8
REACH = 24
"""How far a result may be from its call, and still be shown under it."""
READ_AROUND = WINDOW + REACH
"""The messages that `window` needs on either side of its position."""
LONGEST_PROSE = 8000
LONGEST_STEP = 2500
LONGEST_DIFF = 12_000
LONGEST_TARGET = 20_000

Anchor = Literal["before", "near", "at", "from"]
_EXTENT: dict[Anchor, tuple[int, int]] = {
    "before": (WINDOW, 0),
    "near": (WINDOW, WINDOW),
    "at": (LEAD_IN, WINDOW - LEAD_IN),
    "from": (0, WINDOW),
}
"""For each way to name a position, the messages ahead of it and those from it on."""
ANCHORS = tuple(_EXTENT)


@dataclass
class Entry:
    """The part of a message that is shown. A tool call holds its result."""

    message: Message
    text: str
    is_cut: bool
    query: Query | None
    """Set for the message that the visitor came for."""
    changes: tuple[int, int] | None
    """For an edit, the lines added and removed."""
    result: "Entry | None" = None
    day: date | None = None
    starts_day: bool = False


@dataclass(frozen=True)
class Window:
    entries: list[Entry]
    earlier: int | None
    """The position before which there are more."""
    later: int | None


def text_of(message: Message) -> str:
    return message.thinking or message.content


def window(read: Transcript, anchor: Anchor, position: int, target: int, query: Query) -> Window:
    """A result goes wherever its call goes, so no page ends between the two."""
    messages = read.messages
    call_of = _calls_of_results(messages)
    result_of = {call: result for result, call in call_of.items()}
    middle = bisect_left([message.sort_order for message in messages], position)
    ahead, onward = _EXTENT[anchor]
    start, stop = middle - ahead, middle + onward
    if anchor == "at":
        start = min(start, call_of.get(middle, middle))

    def entry(number: int) -> Entry:
        message = messages[number]
        return _entry(message, query if message.sort_order == target else None)

    steps = [number for number in range(len(messages)) if number not in call_of]
    entries, previous_day = [], None
    for number in steps:
        day = _day(messages[number]) or previous_day
        if start <= number < stop:
            entries.append(entry(number))
            entries[-1].result = entry(result_of[number]) if number in result_of else None
            entries[-1].day, entries[-1].starts_day = day, day != previous_day
        previous_day = day
    has_earlier = entries and steps[0] < start
    following = (messages[number].sort_order for number in steps if number >= stop)
    return Window(
        entries,
        earlier=entries[0].message.sort_order if has_earlier else None,
        later=next(following, read.next_position),
    )


def _calls_of_results(messages: list[Message]) -> dict[int, int]:
    """Both by their places in the list."""
    found: dict[int, int] = {}
    waiting: dict[str | None, int] = {}
    for number, message in enumerate(messages):
        if message.type == "tool_call":
            waiting[message.call_id] = number
        elif message.type == "tool_result" and message.call_id in waiting:
            call = waiting.pop(message.call_id)
            if number - call <= REACH:
                found[number] = call
    return found


def _entry(message: Message, query: Query | None) -> Entry:
    whole, changes = text_of(message), None
    is_prose = message.type in ("user", "assistant")
    if message.type == "tool_call" and message.action == "edit":
        lines = diffs.compared(whole)
        signs = [line[:1] for line in lines]
        whole, changes = "\n".join(lines), (signs.count("+"), signs.count("-"))
        shown = "\n".join(diffs.folded(lines))[:LONGEST_DIFF]
    else:
        shown = whole[: LONGEST_PROSE if is_prose else LONGEST_STEP]
    if query:
        shown = _round_the_match(whole, query)
    return Entry(message, shown, shown != whole, query, changes)


def _round_the_match(text: str, query: Query) -> str:
    spans = marks(text, query) if len(text) > LONGEST_TARGET else []
    if not spans or spans[-1][1] <= LONGEST_TARGET:
        return text[:LONGEST_TARGET]
    match = spans[0][0]
    start = max(match - LONGEST_STEP, 0)
    line_break = text.find("\n", start, match)
    start = start if line_break < 0 else line_break
    return "…" + text[start : start + LONGEST_TARGET]


def _day(message: Message) -> date | None:
    if not message.timestamp:
        return None
    return datetime.fromisoformat(message.timestamp).astimezone().date()
