"""Holds the dashboard's port for as long as this process leads."""

import asyncio
import errno
import logging
import os
import socket
from collections.abc import Callable
from contextlib import ExitStack, suppress
from typing import TYPE_CHECKING

from crystal_mcp.api import Crystal
from crystal_mcp.errors import InvalidInput
from crystal_mcp.interfaces.dashboard.access import HOST, SIGN_IN, Access
from crystal_mcp.models import Dashboard

if TYPE_CHECKING:
    from crystal_mcp.interfaces.dashboard.app import Guest, Site

LOOK_SECONDS = 1
# A leader that was killed may lose its lock a moment before its port.
BIND_PAUSES = (0.05, 0.2)

log = logging.getLogger(__name__)


class Host:
    def __init__(self, crystal: Crystal, new_guest: Callable[[Crystal], "Guest"]) -> None:
        self._crystal, self._new_guest = crystal, new_guest
        self._access = Access(crystal.config.folder)

    async def address(self) -> Dashboard | None:
        return self._crystal.dashboard

    async def link(self) -> str | None:
        """Signs a browser in. Only the port's holder gives one, so it leads nowhere else."""
        dashboard = self._crystal.dashboard
        return f"{dashboard.url}{SIGN_IN}?code={self._access.new_code()}" if dashboard else None

    async def run(self) -> None:
        while True:
            await self._serve_on(self._crystal.config.load().port)

    async def _serve_on(self, wanted: int) -> None:
        """Returns when the settings name another port."""
        sockets, problem = await _listen_or_move(wanted)
        try:
            port = sockets[0].getsockname()[1]
            self._crystal.dashboard = Dashboard(f"http://{HOST}:{port}", port, problem)
            site = await asyncio.to_thread(self._build)
            async with asyncio.TaskGroup() as tasks:
                serving = tasks.create_task(site.serve(sockets))
                await self._until_port_is_not(wanted)
                serving.cancel()
        finally:
            self._crystal.dashboard = None
            for listening in sockets:
                listening.close()

    def _build(self) -> "Site":
        from crystal_mcp.interfaces.dashboard.app import Site

        return Site(self._crystal, self._access, self._new_guest(self._crystal))

    async def _until_port_is_not(self, port: int) -> None:
        while True:
            await asyncio.sleep(LOOK_SECONDS)
            with suppress(InvalidInput):  # the pages stay up, to say which setting is broken
                if self._crystal.config.load().port != port:
                    return


async def _listen_or_move(port: int) -> tuple[list[socket.socket], str | None]:
    for pause in BIND_PAUSES:
        with suppress(OSError):
            return _listen(port), None
        await asyncio.sleep(pause)
    try:
        return _listen(port), None
    except OSError as error:
        reason = os.strerror(error.errno or 0).lower()
    problem = (
        f"Port {port} is busy or not allowed ({reason}), so the dashboard took a free one. "
        "Choose another with `crystal config set port NUMBER`."
    )
    log.warning("%s", problem)
    return _listen(0), problem


def _listen(port: int) -> list[socket.socket]:
    """On both loopback addresses, since a browser may take `localhost` to mean either."""
    with ExitStack() as on_failure:
        sockets = [on_failure.enter_context(socket.create_server(("127.0.0.1", port)))]
        try:
            same_port = "::1", sockets[0].getsockname()[1]
            sockets.append(socket.create_server(same_port, family=socket.AF_INET6))
        except OSError as error:
            if error.errno in (errno.EADDRINUSE, errno.EACCES):  # else there is no IPv6
                raise
        on_failure.pop_all()
    for listening in sockets:
        # asyncio does not do this for such a socket, and each answer would wait 40 ms.
        listening.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return sockets
