"""The routes that only REST has: event streams, and the shapes that ChatCrystal's clients expect.

Each is a function that takes the `Crystal`, and is made of its operations.
"""

import asyncio
import os
from collections.abc import AsyncGenerator, Iterator, Mapping
from dataclasses import dataclass
from typing import Any

from crystal_mcp.api import Crystal
from crystal_mcp.errors import InvalidInput, NeedsConfirming
from crystal_mcp.extract.summaries.jobs import Queue
from crystal_mcp.interfaces.operations import Operation
from crystal_mcp.llm.providers import PROVIDERS
from crystal_mcp.models import Import

Events = AsyncGenerator[tuple[str, object]]
"""Each event's name and data."""

QUEUE_SECONDS = 1

OPERATIONS = (
    Operation(
        "configure",
        "POST /config",
        "Change settings",
        spread=("changes", "crystal_mcp.config:Settings"),
    ),
    Operation("providers", "GET /providers", "The model providers"),
    Operation("forget_conversation", "DELETE /conversations/{id}", "Forget a conversation"),
    Operation("forget_note", "DELETE /notes/{id}", "Forget a note"),
    Operation("embeddings_due", "POST /embeddings/batch", "Count the notes awaiting vectors"),
    Operation("import_events", "GET /import/scan/stream", "Import, with progress events"),
    Operation("queue_events", "GET /queue/stream", "The queue each second, until it is empty"),
)

# `GET /config` shows these, and a client may send back what it got.
_ONLY_SHOWN = ("hasApiKey", "sources", "claudeProjectsDir", "setBy", "excludedButStored")


@dataclass(frozen=True)
class Provider:
    name: str
    displayName: str
    supportsEmbedding: bool
    requiresApiKey: bool
    requiresBaseURL: bool


@dataclass(frozen=True)
class EmbeddingsDue:
    queued: int
    queue: Queue


async def providers(_: Crystal) -> list[Provider]:
    return [
        Provider(
            p.name, p.display_name, p.supports_embedding, p.requires_api_key, p.requires_base_url
        )
        for p in PROVIDERS.values()
    ]


async def configure(
    crystal: Crystal, changes: Mapping[str, object], confirm: bool = False
) -> dict[str, Any]:
    try:
        notices = await crystal.change_settings(dict(_dotted(changes)), confirm=confirm)
    except NeedsConfirming as needed:
        return {"requiresConfirm": True, "warnings": needed.warnings}
    return await crystal.settings() | {"notices": notices}


async def forget_conversation(crystal: Crystal, id: str) -> None:
    await crystal.forget(await crystal.would_forget(conversations=[id]))


async def forget_note(crystal: Crystal, id: int) -> None:
    await crystal.forget(await crystal.would_forget(notes=[id]))


async def embeddings_due(crystal: Crystal) -> EmbeddingsDue:
    """There is nothing to start: a server embeds all the time, notes first."""
    return EmbeddingsDue(await crystal.notes.awaiting_vectors(), await crystal.summaries.queue())


async def import_events(crystal: Crystal, source: str | None = None) -> Events:
    """Closing the stream stops the import. What it had read is kept."""
    reports: asyncio.Queue[Import | None] = asyncio.Queue()
    work = asyncio.create_task(crystal.import_conversations(None, source, reports.put_nowait))
    work.add_done_callback(lambda _: reports.put_nowait(None))
    try:
        while report := await reports.get():
            yield "progress", report
        yield "done", work.result()
    finally:
        work.cancel()


async def queue_events(crystal: Crystal) -> Events:
    while True:
        report = await crystal.summaries.queue()
        yield "status", report
        if not report.active:
            break
        await asyncio.sleep(QUEUE_SECONDS)
    yield "done", {"total": report.total, "completed": report.completed, "failed": report.failed}


def _as_one_text(key: str, items: list[str]) -> str:
    if key == "excludedProjects":  # a line for each, since a folder's name may hold a comma
        return "".join(f"{item}\n" for item in items)
    return (os.pathsep if key.startswith("sourceFolders.") else ",").join(items)


def _dotted(nested: Mapping[str, object], section: str = "") -> Iterator[tuple[str, str | None]]:
    for name, value in nested.items():
        if name in _ONLY_SHOWN:
            continue
        if isinstance(value, dict) and not section:
            yield from _dotted(value, f"{name}.")
        elif isinstance(value, list) and all(isinstance(item, str) for item in value):
            yield section + name, _as_one_text(section + name, value)
        elif isinstance(value, dict | list):
            raise InvalidInput(f"Give {section}{name} as text, a number or a list of texts.")
        else:
            yield section + name, None if value is None else str(value)
