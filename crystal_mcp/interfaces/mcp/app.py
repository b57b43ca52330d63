"""The FastMCP server."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from pathlib import Path
from typing import Any

from fastmcp import FastMCP
from starlette.applications import Starlette

from crystal_mcp import __version__
from crystal_mcp.api import Crystal
from crystal_mcp.config import Config
from crystal_mcp.interfaces import logs
from crystal_mcp.interfaces.leader import duties
from crystal_mcp.interfaces.mcp import tools


def create(crystal: Crystal) -> FastMCP:
    @asynccontextmanager
    async def lifespan(_: FastMCP) -> AsyncIterator[None]:
        async with crystal, duties.candidacy(crystal):
            yield

    return _server(crystal, lifespan=lifespan if crystal.serving else None)


def over_http(crystal: Crystal, path: str) -> Starlette:
    """For a process that leads already. With no sessions, a client outlasts a hand-over."""
    return _server(crystal).http_app(path, stateless_http=True, host_origin_protection=False)


def without_background_work(folder: Path) -> FastMCP:
    return create(Crystal(Config(folder)))


def run_stdio(config: Config) -> None:
    logs.start()
    asyncio.run(create(Crystal(config, serving=True)).run_stdio_async(show_banner=False))


def _server(crystal: Crystal, **options: Any) -> FastMCP:
    server = FastMCP("crystal", tools.INSTRUCTIONS, version=__version__, **options)
    tools.register(server, crystal)
    return server
