"""Operations for looking over the store."""

from collections.abc import Sequence
from datetime import date
from pathlib import Path
from typing import TYPE_CHECKING

from crystal_mcp.api import overviews
from crystal_mcp.api.memory import GIT_SECONDS
from crystal_mcp.memory import items, validity
from crystal_mcp.models import Conversation
from crystal_mcp.models.memory import Validity
from crystal_mcp.notes import reading
from crystal_mcp.store.filters import Filters

if TYPE_CHECKING:
    from crystal_mcp.api import Crystal


class Overview:
    def __init__(self, crystal: "Crystal") -> None:
        self._store = crystal.store

    async def activity(self) -> dict[date, int]:
        return await self._store.read(overviews.activity)

    async def projects(self) -> list[str]:
        return await self._store.read(overviews.projects)

    async def parent(self, id: str) -> Conversation | None:
        return await self._store.read(overviews.parent, id)

    async def network(
        self, filters: Filters, types: Sequence[str] = (), confidence: float = 0
    ) -> overviews.Network:
        return await self._store.read(overviews.network, filters, types, confidence)

    async def validity(self, id: int) -> Validity:
        """Whether a note still holds, in the folder where it was learnt."""
        note = await self._store.read(reading.get, id)
        if not note.project_dir:
            return items.NOT_CHECKED
        return (await validity.check(Path(note.project_dir), [items.claim(note)], GIT_SECONDS))[0]
