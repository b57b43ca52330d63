"""The FastMCP server."""

import asyncio
import logging
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from pathlib import Path

from fastmcp import FastMCP

from crystal_mcp import __version__
from crystal_mcp.api import Crystal
from crystal_mcp.config import Config
from crystal_mcp.server import leader, tools


def create(crystal: Crystal) -> FastMCP:
    @asynccontextmanager
    async def lifespan(_: FastMCP) -> AsyncIterator[None]:
        async with crystal, leader.candidacy(crystal):
            yield

    server = FastMCP(
        "crystal",
        tools.INSTRUCTIONS,
        version=__version__,
        lifespan=lifespan if crystal.serving else None,
    )
    tools.register(server, crystal)
    return server


def without_background_work(folder: Path) -> FastMCP:
    return create(Crystal(Config(folder)))


def run_stdio(config: Config) -> None:
    logging.basicConfig(format=leader.LOG_FORMAT)
    asyncio.run(create(Crystal(config, serving=True)).run_stdio_async(show_banner=False))
