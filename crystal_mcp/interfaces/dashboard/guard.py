"""Decides who gets an answer. Every request passes through here first."""

from collections.abc import Callable

from starlette.datastructures import MutableHeaders
from starlette.requests import Request
from starlette.responses import RedirectResponse, Response
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from crystal_mcp.interfaces.dashboard.access import HOST, LOOPBACK_HOSTS, SIGN_IN, Access
from crystal_mcp.interfaces.rest.endpoints import failure

LARGEST_BODY = 4 << 20
COOKIE_SECONDS = 400 * 86_400  # the most that browsers allow
HEADERS = {
    "content-security-policy": (
        "default-src 'self'; style-src 'self' 'unsafe-inline'; img-src 'self' data:; "
        "object-src 'none'; base-uri 'none'; form-action 'self'; frame-ancestors 'none'"
    ),
    "cross-origin-opener-policy": "same-origin",
    "cross-origin-resource-policy": "same-origin",
    "referrer-policy": "same-origin",  # with no-referrer, our own forms would send `Origin: null`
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
            if path.split("/")[1:2] not in (["api"], ["mcp"]):
                return self._locked(request)
            advice = "Send what `crystal token` prints, as `Authorization: Bearer TOKEN`."
            return failure(401, advice, {"www-authenticate": "Bearer"})
        if int(headers.get("content-length", 0)) > LARGEST_BODY:
            return failure(413, f"A request may have {LARGEST_BODY >> 20} MiB at most.")
        return None

    def _is_known(self, request: Request) -> bool:
        scheme, _, token = request.headers.get("authorization", "").partition(" ")
        if scheme.lower() == "bearer":
            return self._access.accepts("token", token.strip())
        cookie = request.cookies.get(self._access.cookie_name, "")
        return _host_name(request) == HOST and self._access.accepts("cookie", cookie)

    def _sign_in(self, request: Request) -> Response:
        home = RedirectResponse("/", 303)
        if _host_name(request) == HOST and self._access.redeem(
            request.query_params.get("code", "")
        ):
            name, secret = self._access.cookie_name, self._access.secret("cookie")
            home.set_cookie(name, secret, COOKIE_SECONDS, httponly=True, samesite="strict")
        return home


def _host_name(request: Request) -> str:
    """With any port, so that a tunnel works."""
    host = request.headers.get("host", "").lower()
    name, _, port = host.rpartition(":")
    return (name if port.isdecimal() else host).removeprefix("[").removesuffix("]")


def _is_from_another_site(request: Request) -> bool:
    headers = request.headers
    own = f"http://{headers['host']}".lower()
    site = headers.get("sec-fetch-site", "none")
    # A link from elsewhere brings no cookie, so it may lead to the page that says what to run.
    # Another port of our host counts as the same site, and would bring it.
    is_link = (site, request.method, headers.get("sec-fetch-mode")) == (
        "cross-site",
        "GET",
        "navigate",
    )
    return headers.get("origin", own).lower() != own or not (
        site in ("same-origin", "none") or is_link
    )


def _is_public(scope: Scope) -> bool:
    """The page that says how to sign in needs its style sheet."""
    return bool(scope["path"].startswith("/static/"))
