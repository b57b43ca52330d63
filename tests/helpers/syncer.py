"""A process that syncs without rest, so that a kill is likely to land in the middle of a round."""

import asyncio
from contextlib import suppress

from crystal_mcp.api import Crystal
from crystal_mcp.config import Config
from crystal_mcp.models.sync import SyncError


async def main():
    async with Crystal(Config()) as crystal:
        while True:
            with suppress(SyncError):
                await crystal.sync.now()
            print(flush=True)
            await asyncio.sleep(0.01)


asyncio.run(main())
