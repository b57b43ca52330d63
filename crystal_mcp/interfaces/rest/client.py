"""A stand-in for `Crystal` that asks a server, so that each command is written only once."""

from collections.abc import Mapping
from functools import partial
from pathlib import Path
from typing import Any
from urllib.parse import quote

import httpx
import msgspec

from crystal_mcp.api import Crystal
from crystal_mcp.config import Config
from crystal_mcp.errors import CrystalError, InvalidInput, NeedsConfirming, NotFound
from crystal_mcp.interfaces.rest import shapes
from crystal_mcp.interfaces.rest.route import FILTER_WORDS, PREFIX, Route
from crystal_mcp.interfaces.rest.table import ROUTES, TOPICS
from crystal_mcp.store.filters import Filters
from crystal_mcp.system.files import expanded
from crystal_mcp.text import times

_BY_OPERATION = {route.operation: route for route in ROUTES}
_ERRORS = {400: InvalidInput, 404: NotFound}


class _Topic:
    def __init__(self, http: httpx.AsyncClient, core: type) -> None:
        self._http, self._core = http, core

    def __getattr__(self, name: str) -> Any:
        if name in TOPICS:
            return _Topic(self._http, TOPICS[name])
        return partial(_call, self._http, _BY_OPERATION[getattr(self._core, name)])

    async def drain(self) -> None:
        """The server runs the queue."""


class Remote(_Topic):
    def __init__(self, http: httpx.AsyncClient, config: Config) -> None:
        super().__init__(http, Crystal)
        self.config = config

    async def has_server(self) -> bool:
        return True

    async def change_settings(self, changes: Mapping[str, str | None], *, confirm: bool) -> Any:
        answer = await _call(self._http, _BY_OPERATION[shapes.configure], changes, confirm)
        if answer.get("requiresConfirm"):
            raise NeedsConfirming(answer["warnings"])
        return answer["notices"]


async def _call(http: httpx.AsyncClient, route: Route, /, *args: Any, **kwargs: Any) -> Any:
    said = _said(route, args, kwargs)
    path = route.path.format_map(
        {name: quote(str(said.pop(name)), safe="") for name in route.path_names}
    )
    where: dict[str, Any] = {"json" if route.has_body else "params": said}
    try:
        response = await http.request(route.method, PREFIX + path, **where)
    except httpx.HTTPError as error:
        raise CrystalError(
            f"Cannot reach {http.base_url}: {error} Start `crystal serve` there, or leave out "
            "--base-url."
        ) from None
    try:
        envelope = msgspec.json.decode(response.content, type=dict[str, Any])
        if not envelope["success"]:
            raise _ERRORS.get(response.status_code, CrystalError)(envelope["error"])
        return msgspec.convert(_unwrapped(route, envelope), route.result)
    except (msgspec.DecodeError, KeyError):
        raise CrystalError(
            f"{http.base_url} does not answer as this version of crystal does "
            f"(HTTP {response.status_code}). Check --base-url."
        ) from None


def _said(route: Route, args: tuple[Any, ...], kwargs: dict[str, Any]) -> dict[str, Any]:
    """The inverse of `Route.arguments`."""
    named = dict(zip(route.signature.parameters, args, strict=False)) | kwargs
    named.pop("progress", None)
    if filters := named.pop("filters", None):
        named |= _words(filters)
    spread = named.pop(route.spread[0], None) if route.spread else None
    given = {route.renamed.get(name, name): v for name, v in named.items() if v is not None}
    said: dict[str, Any] = msgspec.to_builtins(
        given | dict(spread or {}), enc_hook=lambda path: str(expanded(path).absolute())
    )
    return said


def _words(filters: Filters) -> dict[str, str | None]:
    words = {word: getattr(filters, word) for word in FILTER_WORDS}
    if filters.keys and not Path(words["project"]).is_absolute():  # `.` means nothing there
        words["project"] = filters.keys[0]
    return words | {"since": times.iso(filters.since), "until": times.iso(filters.until)}


def _unwrapped(route: Route, envelope: dict[str, Any]) -> Any:
    """The inverse of `Route.enveloped`."""
    if route.data_from:
        return envelope | {route.data_from: envelope["data"]}
    return envelope["data"][route.wrap_in] if route.wrap_in else envelope.get("data")
