"""The list of conversations, the viewer, and summarizing."""

import asyncio
from typing import Any

from starlette.responses import PlainTextResponse, Response

from crystal_mcp.api import Crystal
from crystal_mcp.errors import NotFound
from crystal_mcp.interfaces.dashboard.pages import transcript
from crystal_mcp.interfaces.dashboard.pages.transcript import ANCHORS, READ_AROUND, Anchor
from crystal_mcp.interfaces.dashboard.pages.visit import PAGE_LENGTH, Visit
from crystal_mcp.models import Conversation
from crystal_mcp.search.query import Query


async def listing(visit: Visit) -> Response:
    page = await visit.crystal.conversations(
        visit.filters("project", "source", "since", "until"),
        text=visit.text("q"),
        status=visit.text("status"),
        offset=visit.offset(),
        limit=PAGE_LENGTH,
    )
    projects = await visit.crystal.overview.projects()
    queue = await visit.crystal.summaries.queue()
    return await visit.show("conversations.html", page=page, projects=projects, queue=queue)


async def show(visit: Visit) -> Response:
    """The messages round `at` or `near` a position, or `from` one on, or `before` one."""
    crystal, id = visit.crystal, visit.text("id")
    anchor: Anchor = next((name for name in ANCHORS if visit.text(name)), "from")
    position = visit.number(anchor)
    conversation = await crystal.conversation(
        id,
        position=position if visit.text(anchor) else None,
        before=READ_AROUND,
        limit=2 * READ_AROUND + 1,
    )
    target, query = visit.number("at", -1), Query(visit.text("q"))
    window = await asyncio.to_thread(
        transcript.window, conversation, anchor, position, target, query
    )
    shown: dict[str, Any] = {
        "conversation": conversation,
        "entries": window.entries,
        "subagents": await crystal.work.subagents_by_call(id),
    }
    if visit.by_htmx:  # these join the messages on the page, so they are open at one end only
        ends: dict[str, Any] = (
            {"earlier": window.earlier} if anchor == "before" else {"later": window.later}
        )
        return await visit.show("conversation_messages.html", **shown, **ends)
    outline = await crystal.conversation(id, position=0, view="outline")
    return await visit.show(
        "conversation.html",
        **shown,
        **await _summary_state(crystal, conversation),
        earlier=window.earlier,
        later=window.later,
        digest=None if window.earlier else conversation.digest or await crystal.work.digest(id),
        prompts=[m for m in outline.messages if m.type != "assistant" and not m.abandoned],
        told=await crystal.work.told(id),
    )


async def summary(visit: Visit) -> Response:
    """The part of the page that changes while a summary is being written."""
    conversation = await visit.crystal.conversation(visit.text("id"), position=0, limit=1)
    state = await _summary_state(visit.crystal, conversation)
    return await visit.show("conversation_summary.html", conversation=conversation, **state)


async def plain_message(visit: Visit) -> Response:
    position = visit.number("position")
    found = await visit.crystal.conversation(visit.text("id"), position=position, limit=1)
    if not found.messages or found.messages[0].sort_order != position:
        raise NotFound(f"This conversation has no message {position}.")
    return PlainTextResponse(transcript.text_of(found.messages[0]))


async def summarize(visit: Visit) -> Response:
    await visit.crystal.summaries.request(visit.text("id"), keep=bool(visit.text("keep")))
    return visit.done(to="/conversations?status=filtered" if visit.text("from_list") else None)


async def estimate(visit: Visit) -> Response:
    """Of every conversation that is due, or of keeping one that was filtered."""
    crystal, id = visit.crystal, visit.text("keep")
    cost, kept = None, await crystal.conversation(id, position=0, limit=1) if id else None
    if crystal.summaries.has_model:
        cost = await (crystal.summaries.estimate(id) if id else crystal.summaries.estimate_all())
    return await visit.show("summarize.html", estimate=cost, kept=kept)


async def summarize_all(visit: Visit) -> Response:
    return visit.done("queued", (await visit.crystal.summaries.request_all()).queued, to="/")


async def _summary_state(crystal: Crystal, conversation: Conversation) -> dict[str, Any]:
    summaries, id, status = crystal.summaries, conversation.id, conversation.status
    has_failed_keep = status == "error" and await summaries.has_failed_keep(id)
    can_start = summaries.has_model and status in ("imported", "filtered", "error")
    return {
        "parent": await crystal.overview.parent(id),
        "estimate": await summaries.estimate(id) if can_start else None,
        "keeps": status == "filtered" or has_failed_keep,
        "queue": await summaries.queue() if status == "summarizing" else None,
    }
