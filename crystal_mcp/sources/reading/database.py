"""Reads an SQLite file that its own program has open, without disturbing either."""

import os
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from pathlib import Path
from typing import Any

import apsw

BUSY_MILLISECONDS = 1000
WAL, SHARED_MEMORY = "-wal", "-shm"
HEADER = b"SQLite format 3\0"

_NO_LOCKS = "win32-none" if os.name == "nt" else "unix-none"


@contextmanager
def reading(path: Path) -> Iterator[apsw.Connection]:
    """Keep each statement short: without a WAL, a reader blocks the program's writes.

    It is not opened as immutable, which would miss the newest rows: they are in the WAL.
    """
    try:
        with closing(_connect(path)) as db:
            yield db
    except apsw.BusyError:
        raise BlockingIOError(0, "Its program has it locked. It will be tried again.") from None
    except UnicodeDecodeError:  # in a name or an id, since content is read as bytes
        raise apsw.CorruptError from None


def revision(path: Path) -> str:
    """Changes with each write, whether to the file or to its WAL, and never with a read."""
    files = [path.stat()]
    with suppress(FileNotFoundError):
        files.append(Path(f"{path}{WAL}").stat())
    return " ".join(f"{s.st_ino}:{s.st_size}:{s.st_mtime_ns}" for s in files if s.st_size)


def is_database(path: Path) -> bool:
    with path.open("rb") as file:
        return file.read(len(HEADER)) == HEADER


def rows(db: apsw.Connection, select: str, *values: str) -> list[Any]:
    """All at once, so that the statement's lock is not held while they are worked on."""
    return db.execute(select, values).fetchall()


def has_table(db: apsw.Connection, name: str) -> bool:
    return bool(rows(db, "SELECT 1 FROM sqlite_schema WHERE name = ?", name))


def _connect(path: Path) -> apsw.Connection:
    try:
        return _open(path, locks=True)
    except (apsw.IOError, apsw.CantOpenError, apsw.ReadOnlyError, apsw.ProtocolError):
        path.stat()  # a missing file is reported as one
        # Locks and shared memory do not cross from WSL to Windows, or onto a read-only disk.
        # A private copy would do too, but may be 20 GB and holds the program's login token.
        return _open(path, locks=False)


def _open(path: Path, *, locks: bool) -> apsw.Connection:
    db = apsw.Connection(str(path), apsw.SQLITE_OPEN_READONLY, None if locks else _NO_LOCKS)
    try:
        db.config(apsw.SQLITE_DBCONFIG_NO_CKPT_ON_CLOSE, 1)
        db.config(apsw.SQLITE_DBCONFIG_TRUSTED_SCHEMA, 0)
        db.set_busy_timeout(BUSY_MILLISECONDS)
        if not locks:  # which keeps the WAL's index in our own memory
            db.pragma("locking_mode", "exclusive")
        db.pragma("schema_version")  # the first read, which is where opening fails
    except apsw.Error:
        db.close()
        raise
    return db
