"""Replace the secrets in a text with markers that name their kind."""

import re
from collections.abc import Callable

from crystal_mcp.redact.rule import Secret
from crystal_mcp.redact.scan import find_secrets

__all__ = ["MARKER", "redact"]

MARKER = re.compile(rb"(\[REDACTED:[a-z0-9.-]{1,64}\])")
MAX_RESCANS = 4


def redact(text: str) -> str:
    """Return the text with each secret replaced by `[REDACTED:<rule id>]`. Idempotent."""
    data = text.encode()
    if not find_secrets(data):
        return text
    while True:
        # Markers contain words such as "token", so they must not be read as context.
        pieces = MARKER.split(data)
        pieces[::2] = [_replace_secrets(piece, MAX_RESCANS) for piece in pieces[::2]]
        data = b"".join(pieces)
        secrets = _secrets_across_markers(data)
        if not secrets:
            return data.decode()
        data = _with_markers(data, secrets, lambda between: between)


def _secrets_across_markers(data: bytes) -> list[Secret]:
    """Those whose context lies before a marker, as in text that earlier rules have redacted."""
    blanked = MARKER.sub(lambda marker: b"*" * len(marker[0]), data)
    return [
        secret
        for secret in find_secrets(blanked)
        if blanked[secret.start : secret.end] == data[secret.start : secret.end]
    ]


def _replace_secrets(data: bytes, rescans: int) -> bytes:
    """Cutting one secret out can expose another glued to it, so what is left is scanned again."""
    secrets = find_secrets(data)
    if not secrets:
        return data
    if not rescans:
        # Peeling a long chain of glued secrets one by one would take quadratic time.
        return _marker(secrets[0].rule_id)
    return _with_markers(data, secrets, lambda between: _replace_secrets(between, rescans - 1))


def _with_markers(data: bytes, secrets: list[Secret], rest: Callable[[bytes], bytes]) -> bytes:
    """The text around the secrets goes through `rest`."""
    pieces: list[bytes] = []
    position = 0
    for start, end, rule_id in secrets:
        pieces += rest(data[position:start]), _marker(rule_id)
        position = end
    pieces.append(rest(data[position:]))
    return b"".join(pieces)


def _marker(rule_id: str) -> bytes:
    return f"[REDACTED:{rule_id}]".encode()
