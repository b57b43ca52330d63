"""Fills the handshake cache ahead of time, so that even a client's first start is quick."""

import asyncio
import json
import os
import sys
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from pathlib import Path
from typing import Any

from crystal_mcp.interfaces.mcp.front import LISTS, VERSION_KEY, Front, Replies
from crystal_mcp.interfaces.mcp.loading import importing_fastmcp

DONE = "warm"


@asynccontextmanager
async def warm_handshake_cache(folder: Path) -> AsyncIterator[None]:
    """Fill the cache beside other work, if it is still needed. Another process imports FastMCP."""
    if DONE in Replies(folder).results:
        yield
        return
    code = f"from {__name__} import main; main()"
    process = await asyncio.create_subprocess_exec(
        *(sys.executable, "-P", "-c", code, folder),
        stdin=asyncio.subprocess.DEVNULL,
        stdout=asyncio.subprocess.DEVNULL,
        stderr=asyncio.subprocess.DEVNULL,
    )
    try:
        yield
    except BaseException:
        if process.returncode is None:
            process.kill()
        raise
    finally:
        await process.wait()


def main() -> None:
    with importing_fastmcp():
        from mcp_types.version import HANDSHAKE_PROTOCOL_VERSIONS, MODERN_PROTOCOL_VERSIONS

        from crystal_mcp.api import Crystal
        from crystal_mcp.interfaces.mcp import app

    folder = Path(sys.argv[1])
    replies = Replies(folder)
    client = {"name": "warm-up", "version": "1"}
    scripts: list[list[tuple[str, dict[str, Any]]]] = []
    for version in MODERN_PROTOCOL_VERSIONS:
        meta = {VERSION_KEY: version, "io.modelcontextprotocol/clientCapabilities": {}}
        scripts.append([(method, {"_meta": meta}) for method in ("server/discover", *LISTS)])
    for version in HANDSHAKE_PROTOCOL_VERSIONS:
        hello = {"protocolVersion": version, "capabilities": {}, "clientInfo": client}
        scripts.append([("initialize", hello), *((method, {}) for method in LISTS)])
    for script in scripts:
        asyncio.run(_play(app.create(Crystal(folder)), script, replies))
    replies.learn(DONE, True)


async def _play(server: Any, script: list[tuple[str, dict[str, Any]]], replies: Replies) -> None:
    (request_in, request_out), (reply_in, reply_out) = os.pipe(), os.pipe()
    Front(os.fdopen(request_in, "rb"), os.fdopen(reply_out, "wb"), replies).install()

    def ask() -> None:
        with os.fdopen(request_out, "w", 1) as requests, os.fdopen(reply_in, "rb") as answers:
            for id, (method, params) in enumerate(script):
                request = {"jsonrpc": "2.0", "id": id, "method": method, "params": params}
                print(json.dumps(request), file=requests)
                answers.readline()

    await asyncio.gather(server.run_stdio_async(show_banner=False), asyncio.to_thread(ask))
