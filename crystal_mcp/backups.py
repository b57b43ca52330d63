"""Copies the store while it is in use, and puts such a copy back."""

import os
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager
from dataclasses import dataclass
from datetime import datetime
from pathlib import Path

import apsw
from filelock import FileLock, Timeout

from crystal_mcp.errors import InvalidInput, StoreError
from crystal_mcp.files import make_private_folder
from crystal_mcp.store.db import FILE_NAME, MIGRATIONS, Connection, connect, copy_to, one

FOLDER_NAME = "backups"
_LOCKS = ("leader.lock", "import.lock", "sync.lock")
_IN_USE = (
    "The store is in use, so nothing was restored. Close your coding agents, run "
    "`crystal serve stop`, and try again."
)


@dataclass(frozen=True)
class Backup:
    path: str
    bytes: int
    conversations: int
    notes: int


@dataclass(frozen=True)
class Restored:
    backup: Backup
    replaced: str | None
    """Where the earlier store is kept."""


def create(folder: Path, target: Path | None) -> Backup:
    """The file gets its name only once it is whole and verified."""
    if not (folder / FILE_NAME).exists():
        raise InvalidInput(f"There is no store in {folder} to back up.")
    if target is None or target.is_dir():
        target = _new_file(target or folder / FOLDER_NAME, "crystal")
    if target.exists():
        raise InvalidInput(f"{target} exists already. Give a new name, or a folder.")
    if not target.parent.is_dir():
        raise no_folder(target.parent)
    with _temporary(target) as partial, closing(connect(folder)) as db:
        _copy(db, partial)
        counts = _verified(partial, "The store")
        partial.replace(target)
    return Backup(str(target), target.stat().st_size, *counts)


def no_folder(folder: Path) -> InvalidInput:
    return InvalidInput(f"There is no folder {folder}. Create it first.")


def restore(folder: Path, source: Path) -> Restored:
    store = folder / FILE_NAME
    if not source.is_file():
        raise InvalidInput(f"There is no file {source}.")
    if store.exists() and source.samefile(store):
        raise InvalidInput(f"{source} is the store itself. Give a file from `crystal backup`.")
    make_private_folder(folder)
    with _alone(folder), _temporary(store) as staged:
        # What is verified is a private copy, which nothing can change before it is used.
        with _readable(str(source)), closing(_open(source, apsw.SQLITE_OPEN_READONLY)) as db:
            _copy(db, staged)
        backup = Backup(str(source), source.stat().st_size, *_verified(staged, str(source)))
        kept = _new_file(folder / FOLDER_NAME, "replaced") if store.exists() else None
        if not (kept and _overwrite(store, staged, kept)):
            _move_in(store, staged, kept or _new_file(folder / FOLDER_NAME, "replaced"))
    connect(folder).close()  # which upgrades an older format
    return Restored(backup, str(kept) if kept else None)


def _overwrite(store: Path, staged: Path, kept: Path) -> bool:
    """As one transaction, after keeping a copy. False if the store is too damaged for that."""
    try:
        with closing(_open(store)) as db, closing(_open(staged)) as new:
            db.pragma("locking_mode", "exclusive")  # refused while any process has it open
            db.execute("BEGIN EXCLUSIVE; COMMIT")
            if db.pragma("page_size") != new.pragma("page_size"):
                return False
            with _temporary(kept) as partial:
                _copy(db, partial)
                partial.replace(kept)
            with db.backup("main", new, "main") as backup:
                backup.step()
            db.pragma("journal_mode", "wal")
    except apsw.BusyError:
        raise StoreError(_IN_USE) from None
    except (apsw.CorruptError, apsw.NotADBError):
        return False
    except apsw.Error as error:
        raise StoreError(f"Cannot restore {store}: {error}. It was left as it was.") from error
    return True


def _move_in(store: Path, staged: Path, kept: Path) -> None:
    """The old log goes with the old store, or SQLite would replay it into the new one."""
    with closing(_open(staged)) as new:
        new.pragma("journal_mode", "wal")
    for suffix in "-wal", "-shm", "":
        if (file := Path(f"{store}{suffix}")).exists():
            file.replace(f"{kept}{suffix}")
    staged.replace(store)


def _copy(db: Connection, file: Path) -> None:
    """One file that needs no log beside it, so that it can be read from a read-only disk."""
    try:
        copy_to(db, file)
        with closing(_open(file)) as copy:
            copy.pragma("journal_mode", "delete")
    except (apsw.FullError, apsw.IOError) as error:
        raise StoreError(
            f"Cannot write in {file.parent}: {error}. Check its free space."
        ) from error


def _verified(file: Path, called: str) -> tuple[int, int]:
    """The number of conversations and of notes."""
    with _readable(called), closing(_open(file)) as db:
        if (version := db.pragma("user_version")) > len(MIGRATIONS):
            raise StoreError(f"{called} is from a newer crystal. Upgrade crystal first.")
        if (found := one(db, "PRAGMA integrity_check(1)")) != "ok":
            raise apsw.CorruptError(found)
        if db.execute("PRAGMA foreign_key_check").fetchall():
            raise apsw.CorruptError("rows refer to others that are missing")
        conversations = one(db, "SELECT count(*) FROM sessions WHERE conversation_id = id")
        return conversations, one(db, "SELECT count(*) FROM notes") if version > 1 else 0


def _open(file: Path, flags: int = apsw.SQLITE_OPEN_READWRITE) -> Connection:
    return Connection(str(file), flags)


def _new_file(folder: Path, name: str) -> Path:
    make_private_folder(folder)
    return folder / f"{name}-{datetime.now():%Y%m%d-%H%M%S}-{os.urandom(2).hex()}.db"


@contextmanager
def _readable(called: str) -> Iterator[None]:
    try:
        yield
    except apsw.Error as error:
        raise StoreError(
            f"{called} is damaged, or is not crystal's: {error}. Nothing was changed."
        ) from error


@contextmanager
def _temporary(beside: Path) -> Iterator[Path]:
    file = beside.with_name(f"{beside.name}.{os.urandom(4).hex()}.tmp")
    try:
        yield file
    finally:
        file.unlink(missing_ok=True)


@contextmanager
def _alone(folder: Path) -> Iterator[None]:
    """A server keeps what it has read of the store, and would rank by that afterwards."""
    with ExitStack() as held:
        try:
            for name in _LOCKS:
                held.enter_context(FileLock(folder / name, timeout=0, mode=0o600))
        except Timeout:
            raise StoreError(_IN_USE) from None
        yield
