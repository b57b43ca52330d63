"""How other processes reach the leader, which holds the model, or a running `crystal serve`.

It is a loopback port, announced in the data folder with a secret. Each side proves that it
knows the secret, so neither another account nor a program on a stale port learns anything.
"""

import asyncio
import hmac
import os
from collections.abc import AsyncIterator, Awaitable, Callable, Mapping
from contextlib import asynccontextmanager, closing, suppress
from pathlib import Path
from typing import Any, TypeVar, get_type_hints

from msgspec import Struct, convert, json

from crystal_mcp import __version__
from crystal_mcp.errors import CrystalError
from crystal_mcp.system.files import write_private

T = TypeVar("T")
Operation = Callable[..., Awaitable[object]]

LEADER = "leader.json"
SERVE = "serve.json"
LONGEST_MESSAGE = 16 << 20
GREETING_SECONDS = 2
# Windows takes two seconds to refuse a connection, and its clients end servers without notice.
CONNECT_SECONDS = 0.3 if os.name == "nt" else GREETING_SECONDS
ANSWER_SECONDS = 20
_IN_EVERY_VERSION = ("pid", "stop")


class Unreachable(Exception):
    """No server is up, or none that can do this."""


class Absent(Unreachable):
    """Nothing listens, as for a moment after a leader has ended."""


class _Address(Struct):
    port: int
    secret: bytes
    version: str


class _Request(Struct):
    proof: bytes
    operation: str
    arguments: dict[str, Any]


@asynccontextmanager
async def listening(file: Path, operations: Mapping[str, Operation]) -> AsyncIterator[None]:
    secret = os.urandom(32)
    operations = {"pid": _pid, **operations}

    async def answer(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        # The caller repeats a failed operation itself, and so meets the error first hand.
        with closing(writer), suppress(OSError, ValueError, EOFError, CrystalError):
            async with asyncio.timeout(GREETING_SECONDS):
                nonce = await reader.readexactly(16)
                writer.write(_proof(secret, b"leader", nonce))
                request = json.decode(await reader.readline(), type=_Request)
            if hmac.compare_digest(request.proof, _proof(secret, b"caller", nonce)):
                result = await _call(operations[request.operation], request.arguments)
                writer.write(json.encode(result) + b"\n")

    server = await asyncio.start_server(answer, "127.0.0.1", 0, limit=LONGEST_MESSAGE)
    address = _Address(server.sockets[0].getsockname()[1], secret, __version__)
    write_private(file, json.encode(address))
    try:
        yield
    finally:
        file.unlink(missing_ok=True)
        server.close()


async def pid_behind(file: Path) -> int | None:
    try:
        return await ask(file, "pid", {}, int)
    except Unreachable:
        return None


async def ask(file: Path, operation: str, arguments: dict[str, Any], answer: type[T]) -> T:
    try:
        address = json.decode(file.read_bytes(), type=_Address)
        if address.version != __version__ and operation not in _IN_EVERY_VERSION:
            raise Unreachable
        async with asyncio.timeout(CONNECT_SECONDS) as deadline:
            reader, writer = await asyncio.open_connection(
                "127.0.0.1", address.port, limit=LONGEST_MESSAGE
            )
            with closing(writer):
                deadline.reschedule(asyncio.get_running_loop().time() + GREETING_SECONDS)
                writer.write(nonce := os.urandom(16))
                expected = _proof(address.secret, b"leader", nonce)
                if not hmac.compare_digest(await reader.readexactly(len(expected)), expected):
                    raise Unreachable
                deadline.reschedule(asyncio.get_running_loop().time() + ANSWER_SECONDS)
                proof = _proof(address.secret, b"caller", nonce)
                writer.write(json.encode(_Request(proof, operation, arguments)) + b"\n")
                return json.decode(await reader.readline(), type=answer)
    except (FileNotFoundError, ConnectionError) as error:
        raise Absent from error
    except (OSError, ValueError, EOFError) as error:
        raise Unreachable from error


async def _call(operation: Operation, arguments: dict[str, Any]) -> object:
    types = get_type_hints(operation)
    return await operation(
        **{name: convert(value, types[name]) for name, value in arguments.items()}
    )


async def _pid() -> int:
    return os.getpid()


def _proof(secret: bytes, role: bytes, nonce: bytes) -> bytes:
    return hmac.digest(secret, role + nonce, "sha256")
