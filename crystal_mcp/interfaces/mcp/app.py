"""The FastMCP server."""

from collections.abc import Sequence

from fastmcp import FastMCP
from fastmcp.server.transforms import Transform
from fastmcp.tools import Tool

from crystal_mcp import __version__
from crystal_mcp.api import Crystal
from crystal_mcp.interfaces.mcp import asker, tools


class _KeepRecallLoaded(Transform):
    """Claude Code shows its model only the names of tools, unless one asks for more."""

    async def list_tools(self, tools: Sequence[Tool]) -> Sequence[Tool]:
        marked = {"meta": {"anthropic/alwaysLoad": True}}
        return [
            tool.model_copy(update=marked) if tool.name == "recall_for_task" else tool
            for tool in tools
        ]


def create(crystal: Crystal) -> FastMCP:
    server = FastMCP(
        "crystal",
        tools.INSTRUCTIONS,
        version=__version__,
        experimental_capabilities={asker.CODEX_STATE: {}},
        transforms=[_KeepRecallLoaded()],
        middleware=[asker.InAskersFolder()],
    )
    tools.register(server, crystal)
    return server
