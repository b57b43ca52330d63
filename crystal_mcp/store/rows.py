"""The way in: a parser's message becomes a row only here, and so only after redaction."""

from typing import NamedTuple

from crystal_mcp.redact import redact
from crystal_mcp.sources.base import Action, Message, Role
from crystal_mcp.sources.reading.outputs import shortened
from crystal_mcp.store.encoding import pack
from crystal_mcp.text.fingerprints import fingerprint, key_of

# Left as plain text, so that SQL can read it.
PROSE = ("user", "assistant", "context")


class Row(NamedTuple):
    key: int
    digest: int
    role: Role
    at: int | None
    tool: str | None
    action: Action | None
    call: int | None
    failed: bool
    exit_code: int | None
    files: str | None
    body: str | bytes


def to_row(message: Message) -> Row:
    role, text = message.role, redact(message.text)
    utf8 = text.encode()
    if role == "tool_result":
        utf8 = shortened(utf8)
    exit_code = message.exit_code
    return Row(
        key_of(message.id),
        fingerprint(role.encode() + utf8),
        role,
        message.at,
        message.tool,
        message.action,
        key_of(message.call) if message.call else None,
        message.failed,
        exit_code if exit_code is None or exit_code.bit_length() < 64 else None,
        redact("\n".join(message.files)) if message.files else None,
        text if role in PROSE else pack(text, utf8),
    )
