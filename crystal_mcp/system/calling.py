"""The caller's end of the channel, which `channel` describes.

A hook or a command that the leader answers loads little but this. So it uses neither asyncio
nor msgspec, which take longer to load than the leader takes to answer.
"""

import hmac
import json
import os
import socket
from base64 import b64decode, b64encode
from pathlib import Path
from typing import Any

from crystal_mcp import __version__
from crystal_mcp.system import caller
from crystal_mcp.system.files import data_folder

LEADER = "lead.json"
NONCE_BYTES = 16
GREETING_SECONDS = 2
# Windows takes two seconds to refuse a connection, and its clients end servers without notice.
CONNECT_SECONDS = 0.3 if os.name == "nt" else GREETING_SECONDS
ANSWER_SECONDS = 20
_IN_EVERY_VERSION = ("pid", "stop")


class Unreachable(Exception):
    """No server is up, or none that can do this."""


class Absent(Unreachable):
    """Nothing listens, as for a moment after a leader has ended."""


def leaders_answer(
    operation: str, arguments: dict[str, Any], seconds: float | None = ANSWER_SECONDS
) -> Any:
    """None if the leader gave none, for whatever reason. The caller then does the work itself."""
    file = data_folder(os.environ) / LEADER
    try:
        return json.loads(call(file, operation, arguments, caller.folder(), seconds))
    except (Unreachable, ValueError):
        return None


def call(
    file: Path,
    operation: str,
    arguments: dict[str, Any],
    folder: Path | None,
    seconds: float | None,
) -> bytes:
    """The whole line with which the server that announced itself in `file` answers."""
    try:
        address = json.loads(file.read_bytes())
        if address["version"] != __version__ and operation not in _IN_EVERY_VERSION:
            raise Unreachable
        secret, nonce = b64decode(address["secret"]), os.urandom(NONCE_BYTES)
        request = {
            "proof": b64encode(proof(secret, b"caller", nonce)).decode(),
            "operation": operation,
            "arguments": arguments,
            "folder": b64encode(os.fsencode(folder or "")).decode(),
        }
        with socket.socket() as server, server.makefile("rb") as answers:
            server.settimeout(CONNECT_SECONDS)
            server.connect(("127.0.0.1", address["port"]))
            server.settimeout(GREETING_SECONDS)
            server.sendall(nonce)
            expected = proof(secret, b"leader", nonce)
            if not hmac.compare_digest(answers.read(len(expected)), expected):
                raise Unreachable
            server.settimeout(seconds)
            server.sendall(json.dumps(request, ensure_ascii=False).encode() + b"\n")
            line = answers.readline()
    except (FileNotFoundError, ConnectionError) as error:
        raise Absent from error
    except (OSError, ValueError, KeyError, TypeError, OverflowError) as error:
        raise Unreachable from error
    if not line.endswith(b"\n"):  # it has ended, or does not offer the operation
        raise Unreachable
    return line


def proof(secret: bytes, role: bytes, nonce: bytes) -> bytes:
    return hmac.digest(secret, role + nonce, "sha256")
