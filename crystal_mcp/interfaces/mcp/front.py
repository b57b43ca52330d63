"""Answers a client's opening requests while FastMCP is still being imported.

That import takes over a second, and Codex waits only about one. The front stands between the
client and the server, and replays what this very server answered before. It knows no schema,
and every request still reaches the server, whose second answer is dropped.
"""

import io
import json
import os
import sys
import threading
from contextlib import suppress
from importlib.util import find_spec
from pathlib import Path
from typing import Any, BinaryIO, cast

from crystal_mcp import __version__
from crystal_mcp.errors import CrystalError
from crystal_mcp.system.files import write_private

OPENINGS = ("initialize", "server/discover")
LISTS = ("tools/list", "prompts/list", "resources/list", "resources/templates/list")
VERSION_KEY = "io.modelcontextprotocol/protocolVersion"
MOST_COPIES = 5
"""Of crystal whose replies are kept. Each client installs its own copy of a plug-in."""
SHAPING_FILES = (
    "interfaces/mcp/app.py",
    "interfaces/mcp/tools.py",
    "models/memory.py",
    "models/notes.py",
)


class Replies:
    """Results by request, good until the tools or the libraries change."""

    def __init__(self, folder: Path) -> None:
        self._file = folder / "handshake.json"
        libraries = filter(None, map(find_spec, ("fastmcp", "mcp")))
        ours = (Path(__file__).parents[2] / name for name in SHAPING_FILES)
        files = [file.stat() for file in (*ours, *(Path(str(spec.origin)) for spec in libraries))]
        self._stamp = f"{__version__} {[(file.st_size, file.st_mtime_ns) for file in files]}"
        self.results: dict[str, Any] = {}
        with suppress(ValueError, KeyError, TypeError):
            self.results = dict(self._saved()[self._stamp])

    def learn(self, request: str, result: object) -> None:
        if self.results.get(request) != result:
            self.results[request] = result
            others = [item for item in self._saved().items() if item[0] != self._stamp]
            kept = dict([*others, (self._stamp, self.results)][-MOST_COPIES:])
            with suppress(OSError, CrystalError):  # only the next start is slower for it
                write_private(self._file, json.dumps(kept).encode())

    def _saved(self) -> dict[str, Any]:
        try:
            return dict(json.loads(self._file.read_bytes()))
        except (OSError, ValueError, TypeError):
            return {}


class Front(io.BufferedIOBase):
    """The server writes to this object, and reads from `requests`."""

    def __init__(self, client_in: BinaryIO, client_out: BinaryIO, replies: Replies) -> None:
        self._client_out, self._replies = client_out, replies
        self._writing = threading.Lock()
        self._awaited: dict[str, tuple[str, bool]] = {}
        self._version: object = None
        self._unfinished = b""
        reading_end, writing_end = os.pipe()
        self.requests = os.fdopen(reading_end, "rb")
        to_server = os.fdopen(writing_end, "wb")
        threading.Thread(target=self._relay, args=(client_in, to_server), daemon=True).start()

    def install(self) -> None:
        """Become the standard streams that the MCP library serves on."""
        sys.stdin, sys.stdout = cast(Any, _Standard(self.requests)), cast(Any, _Standard(self))

    def writable(self) -> bool:
        return True

    def write(self, data: Any) -> int:
        *lines, self._unfinished = (self._unfinished + data).split(b"\n")
        for line in lines:
            message = _parsed(line) if self._awaited else {}
            id = repr(message["id"]) if "id" in message and "method" not in message else ""
            request, answered = self._awaited.pop(id, ("", False))
            if request and "result" in message:
                self._replies.learn(request, message["result"])
            if not answered:
                self._send(line)
        return len(data)

    def _relay(self, client_in: BinaryIO, to_server: BinaryIO) -> None:
        with suppress(OSError), to_server:
            for line in client_in:
                self._try_to_answer(_parsed(line))
                to_server.write(line)
                to_server.flush()

    def _try_to_answer(self, message: dict[str, Any]) -> None:
        method, params = message.get("method"), message.get("params") or {}
        if method not in OPENINGS + LISTS or "id" not in message or not isinstance(params, dict):
            return
        if method == "initialize":
            self._version = params.get("protocolVersion")
        meta = params.get("_meta")
        version = self._version or (isinstance(meta, dict) and meta.get(VERSION_KEY))
        if version and not params.get("cursor"):
            request = f"{method} {version}"
            result = self._replies.results.get(request)
            self._awaited[repr(message["id"])] = request, result is not None
            if result is not None:
                reply = {"jsonrpc": "2.0", "id": message["id"], "result": result}
                self._send(json.dumps(reply, separators=(",", ":")).encode())

    def _send(self, line: bytes) -> None:
        with self._writing, suppress(OSError):  # a client that is gone closes its other end too
            self._client_out.write(line + b"\n")
            self._client_out.flush()


class _Standard:
    """A text stream whose bytes are the protocol's, and whose text goes to standard error."""

    def __init__(self, buffer: object) -> None:
        self.buffer = buffer

    def __getattr__(self, name: str) -> Any:
        return getattr(sys.stderr, name)


def _parsed(line: bytes) -> dict[str, Any]:
    try:
        message = json.loads(line)
    except (ValueError, RecursionError):
        return {}
    return message if isinstance(message, dict) else {}
