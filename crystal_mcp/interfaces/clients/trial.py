"""Starts a registered command as a client would, to see what answers."""

import asyncio
import json
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryFile
from typing import Any

from mcp import ClientSession, StdioServerParameters, stdio_client
from mcp.types import TextContent

from crystal_mcp.errors import CrystalError
from crystal_mcp.interfaces.clients.servers import Registered

SECONDS = 30
"""As long as most clients wait."""


class Refusing(CrystalError):
    """The registration works, and the server itself says what does not."""


@dataclass(frozen=True)
class Answer:
    tools: int
    data_folder: Path
    version: str


async def start(server: Registered) -> Answer:
    """The library passes on only a few variables, such as HOME and PATH, just as Codex does."""
    program, *args = server.words
    parameters = StdioServerParameters(
        command=program, args=args, env=dict(server.variables), cwd=Path.home()
    )
    with TemporaryFile("w+", encoding="utf-8", errors="replace") as said:
        log: Any = said  # on Windows it only wraps a file
        try:
            async with (
                asyncio.timeout(SECONDS),
                stdio_client(parameters, log) as streams,
                ClientSession(*streams) as session,
            ):
                await session.initialize()
                listed = await session.list_tools()
                # The list may be replayed from a file, so only a call shows that the server works.
                result = await session.call_tool("status")
        except TimeoutError:
            raise CrystalError(f"{program} did not answer in {SECONDS} s.") from None
        except OSError as error:
            raise CrystalError(f"Cannot start {program}: {error.strerror}.") from None
        except Exception:  # the library's task groups wrap whatever went wrong
            said.seek(0)
            last = said.read().strip().rpartition("\n")[2]
            raise CrystalError(f"{program} stopped before it answered. {last}".strip()) from None
    text = next((block.text for block in result.content if isinstance(block, TextContent)), "")
    if result.is_error:
        raise Refusing(f"The server starts, but says: {text}")
    try:
        status = json.loads(text)
        return Answer(len(listed.tools), Path(status["data_dir"]), status["version"])
    except (ValueError, LookupError, TypeError):
        raise CrystalError(f"{program} starts, but its status tool says: {text[:300]}") from None
