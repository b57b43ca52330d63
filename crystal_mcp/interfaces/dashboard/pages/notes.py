"""Notes: the list, one note, and all that a person can do to it."""

from dataclasses import replace

from starlette.responses import Response

from crystal_mcp.errors import NotFound
from crystal_mcp.interfaces.dashboard.pages.visit import PAGE_LENGTH, Visit
from crystal_mcp.models.notes import FIELDS, Content, Note, Revision
from crystal_mcp.notes.editing import LISTS, TEXTS, disputes
from crystal_mcp.search.query import Query
from crystal_mcp.store.filters import Filters

MOST_CANDIDATES = 8


async def listing(visit: Visit) -> Response:
    crystal, filters = visit.crystal, visit.filters("project", "tag")
    if outcome := visit.text("kind"):
        filters = replace(filters, outcome=outcome)
    page = await crystal.notes.page(
        filters,
        text=visit.text("q"),
        source_type=visit.text("origin") or None,
        retired=bool(visit.text("retired")),
        offset=visit.offset(),
        limit=PAGE_LENGTH,
    )
    return await visit.show(
        "notes.html",
        page=page,
        disputed=await crystal.notes.conflicts(),
        tags=await crystal.notes.tags(),
        projects=await crystal.overview.projects(),
    )


async def show(visit: Visit) -> Response:
    notes, note = visit.crystal.notes, await _note(visit)
    history = await notes.history(note.id)
    return await visit.show(
        "note.html",
        note=note,
        revision=_asked_for(visit, note, history),
        history=history,
        disputes=[(name, FIELDS[name].label, values) for name, values in disputes(note).items()],
        relations=await notes.relations(note.id),
    )


async def validity(visit: Visit) -> Response:
    """Apart from the note, since git may take a second."""
    verdict = await visit.crystal.overview.validity(visit.number("id"))
    return await visit.show("validity.html", validity=verdict)


async def editor(visit: Visit) -> Response:
    note = await _note(visit)
    return await visit.show("note_edit.html", note=note, form=_as_form(note))


async def save(visit: Visit) -> Response:
    """Only what differs from the revision that the form showed, since the note may have changed."""
    note = await _note(visit)
    opened = _asked_for(visit, note, await visit.crystal.notes.history(note.id))
    changes: dict[str, object] = {}
    for name, shown in _as_form(opened.content).items():
        text = visit.text(name).replace("\r\n", "\n")
        if name in visit.fields and text != shown.replace("\r\n", "\n").strip():
            changes[name] = text.split(_separator(name).strip(" ")) if name in LISTS else text
    if changes.get("outcome_type") == "":
        changes["outcome_type"] = None
    await visit.crystal.notes.update(note.id, changes, based_on=opened.number)
    return visit.done("saved", to=f"/notes/{note.id}")


async def settle(visit: Visit) -> Response:
    id = visit.number("id")
    await visit.crystal.notes.settle(id, visit.text("field"), visit.number("choice"))
    return visit.done("saved", to=f"/notes/{id}")


async def retire(visit: Visit) -> Response:
    await visit.crystal.notes.update(visit.number("id"), retired=True)
    return visit.done()


async def restore(visit: Visit) -> Response:
    await visit.crystal.notes.update(visit.number("id"), retired=False)
    return visit.done()


async def revert(visit: Visit) -> Response:
    note = await visit.crystal.notes.update(visit.number("id"), revert_to=visit.number("revision"))
    return visit.done("saved", to=f"/notes/{note.id}")


async def find_link(visit: Visit) -> Response:
    """Until something is typed, offers the notes that match this one's title."""
    note = await _note(visit)
    text = visit.text("q")
    found = await visit.crystal.search(text or note.title, Filters(kind="note"), MOST_CANDIDATES)
    hits = [hit for hit in found.hits if hit.note_id != note.id]
    return await visit.show("note_link.html", note=note, hits=hits, query=Query(text))


async def link(visit: Visit) -> Response:
    id = visit.number("id")
    await visit.crystal.notes.link(
        id, visit.number("target"), visit.text("type"), visit.text("description")
    )
    return visit.done("linked", 1, to=f"/notes/{id}")


async def discover(visit: Visit) -> Response:
    found = await visit.crystal.summaries.discover_relations(visit.number("id"))
    return visit.done("linked", len(found))


async def unlink(visit: Visit) -> Response:
    await visit.crystal.notes.unlink(visit.number("id"))
    return visit.done()


async def _note(visit: Visit) -> Note:
    return await visit.crystal.notes.get(visit.number("id"))


def _asked_for(visit: Visit, note: Note, history: list[Revision]) -> Revision:
    number = visit.number("revision", note.revision)
    for revision in history:
        if revision.number == number:
            return revision
    raise NotFound(f"Note {note.id} has no revision {number}.")


def _as_form(note: Content) -> dict[str, str]:
    return {name: getattr(note, name) or "" for name in (*TEXTS, "outcome_type")} | {
        name: _separator(name).join(getattr(note, name)) for name in LISTS
    }


def _separator(field: str) -> str:
    return ", " if field == "tags" else "\n"
