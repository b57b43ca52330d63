"""MCP over streamable HTTP."""

import asyncio
from typing import TYPE_CHECKING

from crystal_mcp.api import Crystal
from crystal_mcp.interfaces.mcp.loading import importing_fastmcp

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
        with importing_fastmcp():
            from crystal_mcp.interfaces.mcp import app

        # With no sessions, a client outlasts a hand-over. The dashboard's guard checks the origin.
        server = app.create(self._crystal)
        return server.http_app(self.path, stateless_http=True, host_origin_protection=False)
