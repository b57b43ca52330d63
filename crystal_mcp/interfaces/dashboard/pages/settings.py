"""Settings, and the visitor's own language and theme."""

import asyncio
from datetime import date
from importlib import import_module

from starlette.responses import Response

from crystal_mcp.api import settings
from crystal_mcp.errors import NeedsConfirming
from crystal_mcp.interfaces.dashboard.pages.rendering import LANGUAGES, THEMES
from crystal_mcp.interfaces.dashboard.pages.visit import Visit
from crystal_mcp.llm.providers import PROVIDERS
from crystal_mcp.sources import all_sources

A_YEAR = 365 * 24 * 3600


async def show(visit: Visit) -> Response:
    crystal = visit.crystal
    view, usage = await crystal.settings(), await crystal.summaries.usage()
    listed = settings.listed(view)
    return await visit.show(
        "settings.html",
        values={key: value for key, value, _ in listed},
        variables={key: variable for key, _, variable in listed},
        excluded=view["excludedProjects"],
        stored=view["excludedButStored"],
        providers=PROVIDERS.values(),
        sources={source.name: source for source in view["sources"]},
        usage=usage,
        used_today=sum(row.tokens for row in usage if row.day == date.today().isoformat()),
    )


async def save(visit: Visit) -> Response:
    crystal, tested = visit.crystal, visit.text("test")
    notices, warnings, check = [], [], None
    try:
        notices = await crystal.change_settings(
            await _changes(visit), confirm=bool(visit.text("confirm"))
        )
    except NeedsConfirming as error:
        warnings = error.warnings
    if tested in settings.SERVICES and not warnings:
        await asyncio.to_thread(import_module, "crystal_mcp.api.check")  # takes seconds
        check = getattr(await crystal.test_models(), tested)
    stored = None
    if "excludedProjects" in visit.fields:  # the page says it in its own language, with a button
        stored = (await crystal.settings())["excludedButStored"]
        notices = [text for text in notices if text != settings.ALREADY_STORED.format_map(stored)]
    return await visit.show(
        "settings_saved.html", notices=notices, warnings=warnings, check=check, stored=stored
    )


async def prefer(visit: Visit) -> Response:
    response = visit.done()
    for name, choices in ("language", LANGUAGES), ("theme", THEMES):
        if (choice := visit.text(name)) in choices:
            response.set_cookie(name, choice, A_YEAR, httponly=True)
    return response


async def _changes(visit: Visit) -> dict[str, str | None]:
    """What differs from the form as shown, so that defaults stay defaults."""
    shown = {key: value for key, value, _ in settings.listed(await visit.crystal.settings())}
    typed = {key: visit.text(key) for key in shown if key in visit.fields}
    changes = {key: text or None for key, text in typed.items() if text != shown[key]}
    for service in settings.SERVICES:
        if not typed.get(key := f"{service}.apiKey"):  # a key is never shown, so empty keeps it
            changes.pop(key, None)
        if f"{service}.provider" in changes:  # which would reset these two
            kept = f"{service}.baseURL", f"{service}.model"
            changes |= {key: typed.get(key) or None for key in kept}
    if typed.get("excludedProjects"):  # as lines, so that a path with a comma stays whole
        changes["excludedProjects"] = typed["excludedProjects"] + "\n"
    if "enabledSources" in typed:
        names = [name for name in visit.fields.getlist("enabledSources") if name]
        every = all(source.name in names for source in all_sources())
        changes["enabledSources"] = None if every else ",".join(names)
    return changes
