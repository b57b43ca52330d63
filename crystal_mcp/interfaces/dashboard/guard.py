"""Decides who gets an answer. Every request passes through here first."""

from collections.abc import Callable

from starlette.datastructures import MutableHeaders
from starlette.requests import Request
from starlette.responses import PlainTextResponse, RedirectResponse, Response
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from crystal_mcp.interfaces.dashboard.access import ALIAS, HOST, LOOPBACK_HOSTS, SIGN_IN, Access
from crystal_mcp.interfaces.rest.endpoints import failure

LARGEST_BODY = 4 << 20
KEY_HEADER = "crystal-key"
"""`web/static/key-worker.js` adds it to a browser's requests."""
HEADERS = {
    "content-security-policy": (
        "default-src 'self'; style-src 'self' 'unsafe-inline'; img-src 'self' data:; "
        "object-src 'none'; base-uri 'none'; form-action 'self'; frame-ancestors 'none'"
    ),
    "cross-origin-opener-policy": "same-origin",
    "cross-origin-resource-policy": "same-origin",
    "referrer-policy": "same-origin",  # with no-referrer, our own forms would send `Origin: null`
    "service-worker-allowed": "/",
    "x-content-type-options": "nosniff",
}


class Guard:
    def __init__(self, app: ASGIApp, access: Access, locked: Callable[[Request], Response]) -> None:
        self._app, self._access, self._locked = app, access, locked

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        async def send_with_headers(message: Message) -> None:
            if message["type"] == "http.response.start":
                headers = MutableHeaders(scope=message)
                headers.update(HEADERS)
                headers.setdefault("cache-control", "no-cache" if _is_public(scope) else "no-store")
            await send(message)

        await (self._intercept(Request(scope)) or self._app)(scope, receive, send_with_headers)

    def _intercept(self, request: Request) -> Response | None:
        path, headers = request.scope["path"], request.headers
        if _host_name(request) not in LOOPBACK_HOSTS:
            return failure(403, f"This server answers only to {', '.join(LOOPBACK_HOSTS)}.")
        if _is_from_another_site(request):
            return failure(403, "Requests from other sites are refused.")
        if path == SIGN_IN:
            return self._sign_in(request)
        if not (_is_public(request.scope) or self._is_known(request)):
            if not _is_for_scripts(request):
                return self._turn_away(request)
            advice = "Send what `crystal token` prints, as `Authorization: Bearer TOKEN`."
            return failure(401, advice, {"www-authenticate": "Bearer"})
        if int(headers.get("content-length", 0)) > LARGEST_BODY:
            return failure(413, f"A request may have {LARGEST_BODY >> 20} MiB at most.")
        return None

    def _is_known(self, request: Request) -> bool:
        scheme, _, token = request.headers.get("authorization", "").partition(" ")
        if scheme.lower() == "bearer":
            return self._access.accepts_token(token.strip())
        if _is_for_scripts(request):
            return False  # a link on any site brings the key, and here a GET may start an import
        key = request.headers.get(KEY_HEADER, "")
        return self._access.accepts_browser_key(key, _own_port(request))

    def _turn_away(self, request: Request) -> Response:
        if _host_name(request) == ALIAS:  # a browser's key is kept under the other name
            return RedirectResponse(request.url.replace(hostname=HOST), 303)
        return self._locked(request)

    def _sign_in(self, request: Request) -> Response:
        """The link shows a page, whose script posts the code."""
        if request.method != "POST":
            page = self._locked(request)
            page.status_code = 200
            return page
        if not self._access.redeem(request.query_params.get("code", "")):
            return failure(401, "This link is used or too old. `crystal open` gives a new one.")
        return PlainTextResponse(self._access.browser_key(_own_port(request)))


def _host_name(request: Request) -> str:
    """With any port, so that a tunnel works."""
    host = request.headers.get("host", "").lower()
    name, _, port = host.rpartition(":")
    return (name if port.isdecimal() else host).removeprefix("[").removesuffix("]")


def _is_from_another_site(request: Request) -> bool:
    headers = request.headers
    own = f"http://{headers['host']}".lower()
    site = headers.get("sec-fetch-site", "none")
    # A link from elsewhere may lead to the page that says what to run.
    is_link = request.method == "GET" and headers.get("sec-fetch-mode") == "navigate"
    return headers.get("origin", own).lower() != own or not (
        site in ("same-origin", "none") or is_link
    )


def _is_for_scripts(request: Request) -> bool:
    return request.scope["path"].split("/")[1:2] in (["api"], ["mcp"])


def _own_port(request: Request) -> int:
    """The one that we listen on. The Host header may name a tunnel's."""
    return int(request.scope["server"][1])


def _is_public(scope: Scope) -> bool:
    """The page that says how to sign in needs its script."""
    return bool(scope["path"].startswith("/static/"))
