"""The one import that may run at a time, and how any process can see its progress.

The progress is in a file, since a row would have to wait for the import's own writes.
"""

from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager, suppress
from pathlib import Path

from msgspec import json

from crystal_mcp.models import Import, Progress
from crystal_mcp.system.files import write_private

LOCK = "import.lock"
FILE = "import.json"


@asynccontextmanager
async def alone(folder: Path) -> AsyncIterator[Callable[[Import], None]]:
    """Waits for its turn, and gives the function that publishes progress."""
    from crystal_mcp.system.locks import holding

    def publish(report: Import) -> None:
        with suppress(OSError):  # not worth an import's failing
            progress = json.encode(Progress(report.current, report.total))
            write_private(folder / FILE, progress, durable=False)

    async with holding(folder / LOCK, retry_seconds=0.05):
        try:
            yield publish
        finally:
            with suppress(OSError):
                (folder / FILE).unlink()


def progress(folder: Path) -> Progress | None:
    try:
        published = json.decode((folder / FILE).read_bytes(), type=Progress)
    except (OSError, ValueError):
        return None
    from filelock import FileLock, Timeout

    try:
        with FileLock(folder / LOCK, mode=0o600, blocking=False):
            return None  # left by an import that was killed
    except Timeout:
        return published
