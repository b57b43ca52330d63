"""MCP over streamable HTTP."""

import asyncio
from typing import TYPE_CHECKING

from crystal_mcp.api import Crystal
from crystal_mcp.interfaces.mcp.start import load_app

if TYPE_CHECKING:
    from starlette.applications import Starlette
    from starlette.types import ASGIApp, Receive, Scope, Send


class McpEndpoint:
    """Starts at its first request, since `crystal serve` has no other use for FastMCP."""

    path = "/mcp"

    def __init__(self, crystal: Crystal) -> None:
        self._crystal = crystal
        self._wanted, self._ready = asyncio.Event(), asyncio.Event()
        self._app: ASGIApp

    async def __call__(self, scope: "Scope", receive: "Receive", send: "Send") -> None:
        self._wanted.set()
        await self._ready.wait()
        await self._app(scope, receive, send)

    async def run(self) -> None:
        await self._wanted.wait()
        self._app = app = await asyncio.to_thread(self._build)
        async with app.router.lifespan_context(app):
            self._ready.set()
            await asyncio.Event().wait()

    def _build(self) -> "Starlette":
        app: Starlette = load_app().over_http(self._crystal, self.path)
        return app
