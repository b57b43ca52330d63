"""Finds the secrets in known structures: URLs, cookies, Kubernetes Secrets and private keys."""

import re
from collections.abc import Iterator

from crystal_mcp.redact import values
from crystal_mcp.redact.names import Credential
from crystal_mcp.redact.own_rules import NOT_A_URL_PASSWORD, PEM_BEGIN, PEM_END, PEM_LINE
from crystal_mcp.redact.rule import Secret
from crystal_mcp.redact.values import QUOTE, pattern

URL_KEYWORDS = ("://", ":\\/\\/")
_URL_USER = pattern(
    r""":\\?/\\?/([^\s/:"'`\[]*)(?::([^\s/"`]{1,2048}|[^\s@"'`]{1,512}+))?@[\w\[${<%/]"""
)

COOKIE_KEYWORDS = ("cookie:", 'cookie"', "cookie'", "cookie\\", "cookie =", "--cookie ", " -b ")
_COOKIES = pattern(
    rf"(?i)(?:cookie{QUOTE}?\]? ?[:=,]|--cookie| -b) ?\[?{QUOTE}?(?=[\w.-]{{1,80}}=)"
)
_COOKIE = pattern(
    r"""([\w.-]{1,80})=(\[[\w:.-]{1,80}\]|[^\s;,"'`\\)\]\x1b\x80-\xff]{0,4096})(; ?)?"""
)
_SIGNS_IN = pattern(r"(?i)sess|sid\b|auth|token|jwt|login|remember")
MOST_COOKIES = 100

KUBERNETES_KEYWORDS = ("kind: secret", 'kind": "secret"', 'kind":"secret"')
_KIND = pattern(r'kind"?: ?"?Secret\b(?:\s{1,40}apiVersion)?')
_DOCUMENT_EDGES = (b"\n---", b"apiVersion", b"kind:", b'kind"')
_DOCUMENT_END = pattern("|".join(edge.decode() for edge in _DOCUMENT_EDGES))
_JSON_DATA = pattern(r'"(?:data|stringData)": ?\{([^{}]*+)')
_JSON_ENTRY = pattern(r'": ?"([^"]++)')
# With any line number or diff sign.
_YAML_LINE = pattern(r"(?m)^(?: *+\d++(?:→|\t))?([ +-]*+)([\w.-]++): *+")
LONGEST_DOCUMENT = 1 << 16

KEY_KEYWORDS = ("-----begin", "---- begin")
_ARMOURED = pattern(rf"{PEM_BEGIN}((?:-{{0,3}}+[^-])*+){PEM_END}")
_KEY_LINE = pattern(PEM_LINE)


def url_credentials(data: bytes, position: int) -> Iterator[Secret]:
    """The password, or a token that stands in the place of the user."""
    found = data.find(b"@", position, position + 2400) > 0 and _URL_USER.match(data, position)
    if not found:
        return
    user, password = found[1].decode(), (found[2] or b"").decode()
    if password not in ("", "x-oauth-basic"):
        if not re.search(NOT_A_URL_PASSWORD, password[: values.LONGEST_JUDGED]):
            yield Secret(*found.span(2), "url-password")
    elif len(user) >= 20 and values.could_be(Credential.TOKEN, user):
        yield Secret(*found.span(1), "url-password")


def cookies(data: bytes, position: int) -> Iterator[Secret]:
    """Those that are random or named as a session, so that `theme=dark` stays."""
    header = _COOKIES.match(data, position)
    if not header:
        return
    position = header.end()
    for _ in range(MOST_COOKIES):
        cookie = _COOKIE.match(data, position)
        if not cookie:
            return
        credential = Credential.TYPED if _SIGNS_IN.search(cookie[1]) else Credential.TOKEN
        is_attribute = cookie[1].lower() in (b"domain", b"path", b"expires")
        if not is_attribute and values.could_be(credential, cookie[2].decode()):
            yield Secret(*cookie.span(2), "cookie")
        if not cookie[3]:
            return
        position = cookie.end()


def kubernetes_secret(data: bytes, position: int) -> Iterator[Secret]:
    """Every value under `data` or `stringData`, which may come before `kind` or after it."""
    kind = _KIND.match(data, position)
    if not kind:
        return
    start = max(position - LONGEST_DOCUMENT, 0)
    for edge in reversed(_DOCUMENT_EDGES):  # the nearest first, so that no text is read twice
        start = max(start, data.rfind(edge, start, position))
    following = _DOCUMENT_END.search(data, kind.end())
    end = following.start() if following else len(data)
    for first, last in (*_json_entries(data, start, end), *_yaml_entries(data, start, end)):
        if not values.is_stand_in(data[first:last].decode(errors="replace")):
            yield Secret(first, last, "kubernetes-secret")


def _json_entries(data: bytes, start: int, end: int) -> Iterator[tuple[int, int]]:
    for block in _JSON_DATA.finditer(data, start, end):
        yield from (entry.span(1) for entry in _JSON_ENTRY.finditer(data, *block.span(1)))


def _yaml_entries(data: bytes, start: int, end: int) -> Iterator[tuple[int, int]]:
    block_indent = entry_indent = None
    for line in _YAML_LINE.finditer(data, start, end):
        indent = len(line[1])
        if block_indent is None or indent <= block_indent:
            block_indent = indent if line[2] in (b"data", b"stringData") else None
            entry_indent = None
            continue
        # What lies deeper is a whole file, in which the other rules find the secrets.
        entry_indent = entry_indent or indent
        value = values.read(data, line.end()) if indent == entry_indent else None
        if value and len(value.text) >= 4 and not re.match(r"\{\{|\$", value.text):
            yield values.full_span(data, value)


def private_key(data: bytes, position: int) -> Iterator[Secret]:
    """A whole key, whatever stands before each of its lines.

    Most of it must be base64: a program may hold the header and the footer as two constants.
    """
    block = _ARMOURED.match(data, position)
    if block and 2 * sum(map(len, _KEY_LINE.findall(block[1]))) > len(block[1]):
        yield Secret(*block.span(), "private-key")
