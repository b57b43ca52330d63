"""How other processes reach the leader, which holds the model, or a running `crystal serve`.

It is a loopback port, announced in the data folder with a secret. Each side proves that it
knows the secret, so neither another account nor a program on a stale port learns anything.

A request is one line of JSON: an operation's name, its arguments and the caller's folder. The
answer is one line too: the result, or `!` and the error that the operation raised.
"""

import asyncio
import hmac
import os
from collections.abc import AsyncIterator, Awaitable, Callable, Mapping
from contextlib import asynccontextmanager, closing, suppress
from pathlib import Path
from typing import Any, TypeVar, get_type_hints

from msgspec import Struct, convert, json, to_builtins

from crystal_mcp import __version__
from crystal_mcp.errors import CrystalError, InvalidInput, NeedsConfirming, NotFound, StoreError
from crystal_mcp.system import caller, calling, threads
from crystal_mcp.system.calling import LEADER as LEADER
from crystal_mcp.system.calling import Absent as Absent
from crystal_mcp.system.calling import Unreachable as Unreachable
from crystal_mcp.system.files import write_private

T = TypeVar("T")
Operation = Callable[..., Awaitable[object]]

LEADER_LOCK = "lead.lock"
# A leader of version 0.1 keeps its lock after an upgrade, so later ones use other files.
LEADER_OF_0_1 = "leader.json"
SERVE = "serve.json"
LONGEST_MESSAGE = 16 << 20
_FAILED = b"!"
_ERRORS = (InvalidInput, NotFound, StoreError, CrystalError)
"""What a caller can tell apart. Any other error arrives as the first of these that it is."""


class _Address(Struct):
    port: int
    secret: bytes
    version: str


class _Request(Struct):
    proof: bytes
    operation: str
    arguments: dict[str, Any]
    folder: bytes = b""
    """As bytes, since a folder's name need not be UTF-8."""


class _Failure(Struct):
    kind: int
    """The position in `_ERRORS`."""
    message: str
    to_confirm: list[str]


@asynccontextmanager
async def listening(file: Path, operations: Mapping[str, Operation]) -> AsyncIterator[None]:
    secret = os.urandom(32)
    operations = {"pid": _pid, **operations}

    async def answer(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        with closing(writer), suppress(OSError, ValueError, EOFError):
            async with asyncio.timeout(calling.GREETING_SECONDS):
                nonce = await reader.readexactly(calling.NONCE_BYTES)
                writer.write(calling.proof(secret, b"leader", nonce))
                request = json.decode(await reader.readline(), type=_Request)
            expected = calling.proof(secret, b"caller", nonce)
            is_trusted = hmac.compare_digest(request.proof, expected)
            if is_trusted and request.operation in operations:
                writer.write(await _carry_out(operations[request.operation], request) + b"\n")

    server = await asyncio.start_server(answer, "127.0.0.1", 0, limit=LONGEST_MESSAGE)
    address = _Address(server.sockets[0].getsockname()[1], secret, __version__)
    write_private(file, json.encode(address))
    try:
        yield
    finally:
        file.unlink(missing_ok=True)
        server.close()


def is_this_version(file: Path) -> bool:
    """Whether the server that announced itself in the file runs the same code."""
    try:
        return json.decode(file.read_bytes(), type=_Address).version == __version__
    except (OSError, ValueError):
        return False


async def pid_behind(file: Path) -> int | None:
    try:
        return await ask(file, "pid", {}, int)
    except Unreachable:
        return None


async def ask(
    file: Path,
    operation: str,
    arguments: dict[str, Any],
    answer: type[T],
    seconds: float = calling.ANSWER_SECONDS,
) -> T:
    """Raises the operation's own error, or `Unreachable` if there was no answer in `seconds`."""
    values, folder = to_builtins(arguments, enc_hook=os.fspath), caller.folder()
    line = await threads.detached(lambda _: calling.call(file, operation, values, folder, seconds))
    try:
        if line.startswith(_FAILED):
            raise _error_of(json.decode(line.removeprefix(_FAILED), type=_Failure))
        return json.decode(line, type=answer)
    except ValueError as error:
        raise Unreachable from error


async def _carry_out(operation: Operation, request: _Request) -> bytes:
    types = get_type_hints(operation)
    try:
        arguments = {
            name: convert(value, types[name], dec_hook=_decoded)
            for name, value in request.arguments.items()
        }
        with caller.elsewhere(os.fsdecode(request.folder)):
            return json.encode(await operation(**arguments))
    except CrystalError as error:
        kind = next(n for n, known in enumerate(_ERRORS) if isinstance(error, known))
        to_confirm = error.warnings if isinstance(error, NeedsConfirming) else []
        return _FAILED + json.encode(_Failure(kind, str(error), to_confirm))


def _decoded(kind: type, value: Any) -> object:
    return Path(value) if kind is Path else value


def _error_of(failure: _Failure) -> CrystalError:
    if failure.to_confirm:
        return NeedsConfirming(failure.to_confirm)
    return _ERRORS[failure.kind](failure.message)


async def _pid() -> int:
    return os.getpid()
