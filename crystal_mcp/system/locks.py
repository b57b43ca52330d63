"""Locks between processes. The system frees them when their holder dies, so none goes stale."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from pathlib import Path

from filelock import FileLock, Timeout

from crystal_mcp.errors import CrystalError, StoreError
from crystal_mcp.system.files import make_private_folder


class Taken(CrystalError):
    """Another process holds the lock."""


@asynccontextmanager
async def holding(file: Path, *, retry_seconds: float | None) -> AsyncIterator[None]:
    """Waits for the lock, or raises `Taken` if there is to be no retry."""
    make_private_folder(file.parent)
    lock = FileLock(file, mode=0o600)
    while not lock.is_locked:
        try:
            lock.acquire(blocking=False)
        except Timeout:
            if retry_seconds is None:
                raise Taken(f"Another crystal holds {file}.") from None
            await asyncio.sleep(retry_seconds)
        except OSError as error:
            raise StoreError(f"Cannot lock {file}: {error.strerror}. Check its folder.") from None
    try:
        yield
    finally:
        lock.release()
