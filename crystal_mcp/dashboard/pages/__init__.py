"""The dashboard's pages."""

from starlette.requests import Request
from starlette.responses import HTMLResponse, Response
from starlette.routing import BaseRoute, Route

from crystal_mcp.api import Crystal


def routes(crystal: Crystal) -> list[BaseRoute]:
    return [Route("/", HTMLResponse("<title>crystal</title><h1>crystal</h1>"))]


def locked(request: Request) -> Response:
    return HTMLResponse("<p>Run <code>crystal open</code> to sign in.", 401)
