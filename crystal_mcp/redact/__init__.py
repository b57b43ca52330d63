"""Replace the secrets in a text with markers that name their kind."""

import re

from crystal_mcp.redact.scan import find_secrets

__all__ = ["MARKER", "redact"]

MARKER = re.compile(rb"(\[REDACTED:[a-z0-9.-]{1,64}\])")
MAX_RESCANS = 4


def redact(text: str) -> str:
    """Return the text with each secret replaced by `[REDACTED:<rule id>]`. Idempotent."""
    data = text.encode()
    if not find_secrets(data):
        return text
    # Markers contain words such as "token", so they must not be read as context.
    pieces = MARKER.split(data)
    pieces[::2] = [_replace_secrets(piece, MAX_RESCANS) for piece in pieces[::2]]
    return b"".join(pieces).decode()


def _replace_secrets(data: bytes, rescans: int) -> bytes:
    """Cutting one secret out can expose another glued to it, so what is left is scanned again."""
    secrets = find_secrets(data)
    if not secrets:
        return data
    if not rescans:
        # Peeling a long chain of glued secrets one by one would take quadratic time.
        return _marker(secrets[0].rule_id)
    pieces: list[bytes] = []
    position = 0
    for start, end, rule_id in secrets:
        pieces += _replace_secrets(data[position:start], rescans - 1), _marker(rule_id)
        position = end
    pieces.append(_replace_secrets(data[position:], rescans - 1))
    return b"".join(pieces)


def _marker(rule_id: str) -> bytes:
    return f"[REDACTED:{rule_id}]".encode()
