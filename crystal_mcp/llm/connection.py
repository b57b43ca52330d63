"""The HTTP client behind every call, ours or an SDK's. It alone holds the key."""

import asyncio
from collections.abc import AsyncIterator, Iterator
from contextlib import asynccontextmanager
from contextvars import ContextVar
from typing import TypeVar

import httpx2
import msgspec

from crystal_mcp.errors import ModelError
from crystal_mcp.llm import failures
from crystal_mcp.llm.providers import PROVIDERS, Service, api_url, check_settings, is_local

T = TypeVar("T")

# The SDKs add headers from variables such as OPENAI_CUSTOM_HEADERS, with no switch against it.
SENT_HEADERS = {
    "accept",
    "accept-encoding",
    "anthropic-beta",
    "anthropic-version",
    "content-length",
    "content-type",
    "user-agent",
}

_replies: ContextVar[list[httpx2.Response]] = ContextVar("replies")
"""The HTTP replies of the call that `guarded` surrounds. An SDK's errors do not include them."""


class _Reply(msgspec.Struct):
    error: object = None


def connect(service: Service) -> httpx2.AsyncClient:
    """A client that raises `ModelError` on any reply but a success, so it never redirects."""
    check_settings(service)
    header = PROVIDERS[service.provider].key_header
    credential = f"Bearer {service.api_key}" if header == "authorization" else service.api_key

    async def sign(request: httpx2.Request) -> None:
        for name in set(request.headers) - SENT_HEADERS:
            del request.headers[name]
        request.headers["host"] = request.url.netloc.decode()
        if service.api_key:
            request.headers[header] = credential

    async def check(response: httpx2.Response) -> None:
        await response.aread()
        _replies.get([]).append(response)
        if not response.is_success or _holds_an_error(response):
            raise failures.refused(
                service, response.status_code, response.text, response.headers, _address(response)
            )

    try:
        return httpx2.AsyncClient(
            base_url=api_url(service),
            event_hooks={"request": [sign], "response": [check]},
            # `guarded` limits the whole call, which a reply that trickles in cannot get around.
            timeout=None,
            # Requests to a service on this machine must not go through a proxy.
            trust_env=not is_local(service),
        )
    except (ValueError, httpx2.InvalidURL):
        advice = (
            "Give HTTPS_PROXY and ALL_PROXY an http:// or socks5:// address, and check NO_PROXY."
        )
        raise failures.failure(service, "cannot be reached by this proxy", advice) from None


def decode(service: Service, response: httpx2.Response, shape: type[T]) -> T:
    try:
        return msgspec.json.decode(response.content, type=shape)
    except (msgspec.DecodeError, UnicodeError):
        raise _unreadable(service, response) from None


@asynccontextmanager
async def guarded(service: Service, seconds: float) -> AsyncIterator[None]:
    """Limit the time of a call, and turn whatever it raises into a `ModelError`."""
    replies: list[httpx2.Response] = []
    token = _replies.set(replies)
    try:
        async with asyncio.timeout(seconds):
            yield
    # An SDK that is fed a malformed reply can raise anything, down to AttributeError.
    except Exception as error:
        # Without its causes, which may quote the key.
        raise _explain(service, error, seconds, replies) from None
    finally:
        _replies.reset(token)


def _explain(
    service: Service, error: Exception, seconds: float, replies: list[httpx2.Response]
) -> ModelError:
    for cause in causes(error):
        match cause:
            case ModelError():
                return cause
            case TimeoutError() | httpx2.TimeoutException():
                return failures.timed_out(service, seconds)
            case httpx2.ConnectError() | httpx2.ProxyError():
                return failures.unreachable(service, str(cause))
            case httpx2.TransportError():
                return failures.cut_short(service, str(cause))
    return _unreadable(service, replies[-1]) if replies else failures.garbled(service, str(error))


def _holds_an_error(response: httpx2.Response) -> bool:
    try:
        return bool(msgspec.json.decode(response.content, type=_Reply).error)
    except (msgspec.DecodeError, UnicodeError, RecursionError):
        return False


def _unreadable(service: Service, response: httpx2.Response) -> ModelError:
    return failures.unreadable(service, response.status_code, response.text, _address(response))


def _address(response: httpx2.Response) -> str:
    return str(response.request.url).partition("?")[0]


def causes(error: BaseException | None) -> Iterator[BaseException]:
    while error:
        yield error
        error = error.__cause__
