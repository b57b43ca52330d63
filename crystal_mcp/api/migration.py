"""The steps of a migration, in order."""

import asyncio
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

from crystal_mcp.errors import InvalidInput, NeedsConfirming
from crystal_mcp.maintenance.chatcrystal import DATABASE, find_folder, moving, reading, settings
from crystal_mcp.system import caller

if TYPE_CHECKING:
    from crystal_mcp.api import Crystal


@dataclass(frozen=True)
class Migration:
    folder: str
    counts: dict[str, dict[str, int]]
    """For each kind of row, how many were `found` and what became of them."""
    notices: list[str]


async def run(crystal: "Crystal", folder: Path | None) -> Migration:
    named = caller.absolute(folder or find_folder(crystal.config.environ) or "~/.chatcrystal")
    places = (named, named / DATABASE, named / "data" / DATABASE)
    file = next((place for place in places if place.is_file()), None)
    if not file:
        raise InvalidInput(f"There is no {DATABASE} in {named}. Name ChatCrystal's data folder.")
    with reading.opened(file):  # refused before anything changes
        changes, notices = settings.carried_over(file.parent, crystal.config.draft({}).settings)
    try:
        notices += await crystal.change_settings(changes) if changes else []
    except NeedsConfirming:  # the vectors that are here already are worth more
        kept = {key: text for key, text in changes.items() if not key.startswith("embedding.")}
        await crystal.change_settings(kept, confirm=True)
        notices.append("The embedder stays as it is, since changing it would discard vectors.")
    # First, since a transcript that still exists has the tool calls that ChatCrystal dropped.
    await crystal.import_conversations()
    counts = await asyncio.to_thread(moving.move, file, crystal.config)
    await crystal.import_conversations()  # indexes what was moved
    return Migration(str(file.parent), counts, notices)
