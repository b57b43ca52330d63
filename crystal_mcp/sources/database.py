"""Reads an SQLite file that its own program has open, without disturbing either."""

from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path

import apsw

BUSY_MILLISECONDS = 1000


@contextmanager
def reading(path: Path) -> Iterator[apsw.Connection]:
    """Keep it short: without a WAL, a reader blocks the program's writes.

    It is not opened as immutable, which would miss the newest rows: they are in the WAL.
    """
    with closing(apsw.Connection(str(path), flags=apsw.SQLITE_OPEN_READONLY)) as db:
        db.set_busy_timeout(BUSY_MILLISECONDS)
        db.pragma("trusted_schema", False)
        try:
            yield db
        except apsw.BusyError:
            raise BlockingIOError(0, "Its program has it locked. It will be tried again.") from None
