"""What an upgrade leaves for the user to do: a server to restart, and backups to delete."""

import asyncio
from pathlib import Path

from crystal_mcp.store.db import SECRETS_FOUND_BY, fact
from crystal_mcp.store.pool import Store
from crystal_mcp.system import channel


async def warnings(store: Store) -> list[str]:
    return [*await earlier_server(store.folder), *await _unredacted_backups(store)]


async def earlier_server(folder: Path) -> list[str]:
    """Version 0.1 goes on running after an upgrade, and does not say that it has stopped work."""
    pid = await channel.pid_behind(folder / channel.LEADER_OF_0_1)
    if not pid:
        return []
    is_detached = pid == await channel.pid_behind(folder / channel.SERVE)
    remedy = "Run `crystal serve -d` to replace it." if is_detached else "Restart its coding agent."
    return [
        f"Process {pid} is a server of an earlier crystal. It cannot use the upgraded store, "
        f"and imports nothing. {remedy}"
    ]


async def _unredacted_backups(store: Store) -> list[str]:
    version = await store.read(fact, SECRETS_FOUND_BY)
    if not version:
        return []
    from crystal_mcp.maintenance import backups

    files = await asyncio.to_thread(backups.cleaned_before, store.folder, version)
    if not files:
        return []
    return [
        "An upgrade redacted secrets that the earlier rules had missed. These older copies of the "
        "store may still hold them. Run `crystal backup` for a clean copy, then delete these files:"
        + "".join(f"\n  {file}" for file in files)
    ]
