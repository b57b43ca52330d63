"""A real dashboard on a free loopback port."""

import asyncio
import json
from contextlib import asynccontextmanager

import httpx

from crystal_mcp.interfaces.dashboard.access import Access
from crystal_mcp.interfaces.dashboard.hosting import Host
from crystal_mcp.interfaces.mcp.http import McpEndpoint


def client_of(port, folder):
    bearer = {"authorization": f"Bearer {Access(folder).secret('token')}"}
    return httpx.AsyncClient(base_url=f"http://127.0.0.1:{port}", headers=bearer, timeout=60)


@asynccontextmanager
async def served(crystal):
    """Gives a client with the token, and the host. No watcher or queue runs."""
    host = Host(crystal, McpEndpoint)
    async with asyncio.TaskGroup() as tasks:
        hosting = tasks.create_task(host.run())
        while not crystal.dashboard:
            await asyncio.sleep(0.005)
        async with client_of(crystal.dashboard.port, crystal.config.folder) as http:
            yield http, host
        hosting.cancel()


def events(response):
    blocks = (block.split("\n") for block in response.text.strip().split("\n\n"))
    return [(name[len("event: ") :], json.loads(data[len("data: ") :])) for name, data in blocks]
