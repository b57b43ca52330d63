"""`crystal mcp`: a server for one client. Nothing heavy is imported before that is answered."""

import signal

from crystal_mcp.config import Config
from crystal_mcp.interfaces.mcp.front import Front, Replies
from crystal_mcp.interfaces.mcp.loading import importing_fastmcp
from crystal_mcp.system.streams import take_standard_streams


def run(config: Config) -> None:
    # Python's own handler would wait for the thread that reads from the client.
    signal.signal(signal.SIGINT, signal.SIG_DFL)
    Front(*take_standard_streams(), Replies(config.folder)).install()
    with importing_fastmcp():
        import asyncio

        from crystal_mcp.api import Crystal
        from crystal_mcp.interfaces import logs
        from crystal_mcp.interfaces.leader import duties
        from crystal_mcp.interfaces.mcp import app

    async def serve() -> None:
        async with Crystal(config, serving=True) as crystal, duties.candidacy(crystal):
            await app.create(crystal).run_stdio_async(show_banner=False)

    logs.start()
    asyncio.run(serve())
