"""The pages that show what forgetting would erase, and ask before it does."""

from starlette.responses import Response

from crystal_mcp.interfaces.dashboard.pages.visit import Visit


async def ask_about_note(visit: Visit) -> Response:
    note = await visit.crystal.notes.get(visit.number("id"))
    plan = await visit.crystal.would_forget([note.id])
    return await visit.show("note_forget.html", note=note, plan=plan)


async def forget_note(visit: Visit) -> Response:
    await visit.crystal.forget(await visit.crystal.would_forget([visit.number("id")]))
    return visit.done("forgotten", to="/notes")


async def ask_about_excluded(visit: Visit) -> Response:
    plan = await visit.crystal.would_forget(excluded=True)
    return await visit.show("excluded_forget.html", plan=plan)


async def forget_excluded(visit: Visit) -> Response:
    plan = await visit.crystal.would_forget(excluded=True)
    shown = visit.number("conversations"), visit.number("notes")
    if (len(plan.conversations), len(plan.notes)) != shown:
        return visit.done(to="/settings/forget")  # it has changed since the page was shown
    await visit.crystal.forget(plan)
    return visit.done(to="/settings")
