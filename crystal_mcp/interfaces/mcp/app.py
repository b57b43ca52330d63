"""The FastMCP server."""

from fastmcp import FastMCP

from crystal_mcp import __version__
from crystal_mcp.api import Crystal
from crystal_mcp.interfaces.mcp import asker, tools


def create(crystal: Crystal) -> FastMCP:
    server = FastMCP(
        "crystal",
        tools.INSTRUCTIONS,
        version=__version__,
        experimental_capabilities={asker.CODEX_STATE: {}},
        middleware=[asker.InAskersFolder()],
    )
    tools.register(server, crystal)
    return server
