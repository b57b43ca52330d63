"""The HTTP client behind every call, ours or an SDK's. It alone holds the key."""

import asyncio
from collections.abc import AsyncIterator, Iterator
from contextlib import asynccontextmanager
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


def connect(service: Service) -> httpx2.AsyncClient:
    """A client that raises `ModelError` on any status but success, so it never redirects."""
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
        if not response.is_success:
            await response.aread()
            raise failures.refused(service, response.status_code, response.text, response.headers)

    try:
        return httpx2.AsyncClient(
            base_url=api_url(service),
            event_hooks={"request": [sign], "response": [check]},
            # `guarded` limits the whole call, which a reply that trickles in cannot get around.
            timeout=None,
            # A proxy is for the way out, and must not see what was meant to stay here.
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
    except (msgspec.DecodeError, UnicodeError) as error:
        raise failures.garbled(service, str(error)) from None


@asynccontextmanager
async def guarded(service: Service, seconds: float) -> AsyncIterator[None]:
    """Limit the time of a call, and turn whatever it raises into a `ModelError`."""
    try:
        async with asyncio.timeout(seconds):
            yield
    # An SDK that is fed a malformed reply can raise anything, down to AttributeError.
    except Exception as error:
        # Without its causes, which may quote the key.
        raise _explain(service, error, seconds) from None


def _explain(service: Service, error: Exception, seconds: float) -> ModelError:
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
    return failures.garbled(service, str(error))


def causes(error: BaseException | None) -> Iterator[BaseException]:
    while error:
        yield error
        error = error.__cause__
