"""The list of conversations, the viewer, and summarizing."""

from dataclasses import dataclass

from starlette.responses import PlainTextResponse, Response

from crystal_mcp.errors import NotFound
from crystal_mcp.interfaces.dashboard.pages.visit import PAGE_LENGTH, Visit
from crystal_mcp.models import Message
from crystal_mcp.search.query import Query
from crystal_mcp.search.snippets import best_stretch, highlights

WINDOW = 60
"""The messages rendered at a time, however long the conversation is."""
LEAD_IN = 8
LONGEST_PROSE = 8000
LONGEST_STEP = 2500
LONGEST_TARGET = 20_000


@dataclass
class Entry:
    """The part of a message that is shown. A tool call holds its result."""

    message: Message
    text: str
    length: int
    is_target: bool
    matches: list[str]
    result: "Entry | None" = None


async def listing(visit: Visit) -> Response:
    page = await visit.crystal.conversations(
        visit.filters("project", "source", "since", "until"),
        text=visit.text("q"),
        status=visit.text("status"),
        offset=visit.offset(),
        limit=PAGE_LENGTH,
    )
    projects = await visit.crystal.overview.projects()
    return await visit.show("conversations.html", page=page, projects=projects)


async def show(visit: Visit) -> Response:
    """The messages round `at`, or `from` one on, or those `before` one."""
    crystal, target, end = visit.crystal, visit.number("at", -1), visit.number("before")
    position: int | None
    if end:
        position, before = end, WINDOW - 1
    else:
        position, before = (target, LEAD_IN) if target >= 0 else (visit.number("from") or None, 0)
    conversation = await crystal.conversation(
        visit.text("id"), position=position, before=before, limit=WINDOW
    )
    messages = [m for m in conversation.messages if not end or m.sort_order < end]
    later = end if messages != conversation.messages else conversation.next_position
    query = Query(visit.text("q"))
    return await visit.show(
        "conversation.html",
        conversation=conversation,
        parent=await crystal.overview.parent(conversation.id),
        has_model=crystal.summaries.has_model,
        entries=_paired([_entry(m, m.sort_order == target, query) for m in messages]),
        # What htmx fetches joins the messages on the page, so it is open at one end only.
        earlier=messages[0].sort_order if messages and (end or not visit.by_htmx) else None,
        later=None if end and visit.by_htmx else later,
    )


async def plain_message(visit: Visit) -> Response:
    position = visit.number("position")
    found = await visit.crystal.conversation(visit.text("id"), position=position, limit=1)
    if not found.messages or found.messages[0].sort_order != position:
        raise NotFound(f"This conversation has no message {position}.")
    return PlainTextResponse(_text(found.messages[0]))


async def summarize(visit: Visit) -> Response:
    await visit.crystal.summaries.request(visit.text("id"), keep=bool(visit.text("keep")))
    return visit.done()


async def estimate(visit: Visit) -> Response:
    summaries = visit.crystal.summaries
    cost = await summaries.estimate_all() if summaries.has_model else None
    return await visit.show("summarize.html", estimate=cost)


async def summarize_all(visit: Visit) -> Response:
    return visit.done("queued", (await visit.crystal.summaries.request_all()).queued, to="/")


def _text(message: Message) -> str:
    return message.thinking or message.content


def _entry(message: Message, is_target: bool, query: Query) -> Entry:
    whole = _text(message)
    if not is_target:
        room = LONGEST_PROSE if message.type in ("user", "assistant") else LONGEST_STEP
        return Entry(message, whole[:room], len(whole), False, [])
    _, start, stop = best_stretch(whole, query)
    skipped = start - LONGEST_STEP if stop > LONGEST_TARGET else 0
    stretch = whole[start : stop + 20]
    matches = [stretch[first:last] for first, last in highlights(stretch, query)]
    return Entry(message, whole[skipped : skipped + LONGEST_TARGET], len(whole), True, matches)


def _paired(entries: list[Entry]) -> list[Entry]:
    """Each result goes under its call, if that is on the page."""
    paired: list[Entry] = []
    waiting: dict[str | None, Entry] = {}
    for entry in entries:
        message = entry.message
        if message.type == "tool_result" and message.call_id in waiting:
            waiting.pop(message.call_id).result = entry
        else:
            paired.append(entry)
            if message.type == "tool_call":
                waiting[message.call_id] = entry
    return paired
