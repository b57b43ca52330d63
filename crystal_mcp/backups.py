"""Copies the store while it is in use, and puts such a copy back."""

import os
import shutil
import threading
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager, suppress
from dataclasses import dataclass, replace
from datetime import datetime
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import apsw
from filelock import FileLock, Timeout

from crystal_mcp import times
from crystal_mcp.errors import Damaged, InvalidInput, StoreError, TooNew
from crystal_mcp.files import draft_of, make_private_folder, sweep
from crystal_mcp.forgetting import erasing, scrubbing
from crystal_mcp.store import copies, integrity, unscrubbed, witness
from crystal_mcp.store.db import (
    BACKUPS,
    FILE_NAME,
    MIGRATIONS,
    Connection,
    connect,
    copy_to,
    one,
    transaction,
    witnessed,
)

DAILY_KEPT = 2
# Until then the transcripts are still there, and a copy would compete with the first embedding.
FIRST_AFTER = times.DAY // 24
_LOCKS = ("leader.lock", "import.lock", "sync.lock")
_IN_USE = (
    "The store is in use, so nothing was changed. Close your coding agents, run "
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


def create(folder: Path, target: Path | None, stop: threading.Event | None = None) -> Backup:
    """The file gets its name only once it is whole and verified."""
    if not (folder / FILE_NAME).exists():
        raise InvalidInput(f"There is no store in {folder} to back up.")
    if target is None or target.is_dir():
        target = _new_file(target or folder / BACKUPS, "crystal")
    if target.exists():
        raise InvalidInput(f"{target} exists already. Give a new name, or a folder.")
    if not target.parent.is_dir():
        raise no_folder(target.parent)

    def check(copy: Connection) -> None:
        copy.set_progress_handler(stop.is_set if stop else None, 100_000)
        integrity.check(copy)

    with closing(connect(folder)) as db:
        copy_to(db, target, check)
    if target.parent.resolve() != (folder / BACKUPS).resolve():
        copies.remember(folder, "backups", target)
    return _described(target)


def create_daily(folder: Path, stop: threading.Event | None = None) -> Backup | None:
    """If one is due and there is room. An older one goes only after the new one is verified."""
    sweep(folder)
    with closing(connect(folder)) as db, transaction(db, write=False):
        oldest = """SELECT min(created_at) FROM (
            SELECT created_at FROM sessions UNION ALL SELECT created_at FROM notes)"""
        # A copy would keep what was forgotten and is yet to be scrubbed.
        since = unscrubbed.first(db) is None and one(db, oldest)
    earlier = _newest_first(folder, "auto")
    last = int(earlier[0].stat().st_mtime * 1000) if earlier else 0
    if not since or times.now() < max(since + FIRST_AFTER, last + times.DAY):
        return None
    if (witness.read(folder) or 1) < last or not has_room(folder):
        return None
    made = create(folder, _new_file(folder / BACKUPS, "auto"), stop)
    for file in earlier[DAILY_KEPT - 1 :]:
        file.unlink(missing_ok=True)
    return made


def has_room(folder: Path) -> bool:
    """For a copy, with as much again left over."""
    return shutil.disk_usage(folder).free > 2 * (folder / FILE_NAME).stat().st_size


def restorable(folder: Path) -> list[Path]:
    """The backups in the data folder, less the stores that were replaced."""
    return _newest_first(folder, "auto", "format", "crystal")


def no_folder(folder: Path) -> InvalidInput:
    return InvalidInput(f"There is no folder {folder}. Create it first.")


def restore(folder: Path, source: Path) -> Restored:
    store = folder / FILE_NAME
    if not source.is_file():
        raise InvalidInput(f"There is no file {source}.")
    if store.exists() and source.samefile(store):
        raise InvalidInput(f"{source} is the store itself. Give a file from `crystal backup`.")
    make_private_folder(folder)
    with alone(folder), workshop(folder) as scratch:
        staged = scratch / FILE_NAME
        # What is verified is a private copy, which nothing can change before it is used.
        try:
            with closing(_open(source, apsw.SQLITE_OPEN_READONLY)) as db:
                if db.pragma("user_version") > len(MIGRATIONS):
                    raise StoreError(f"{source} is from a newer crystal. Upgrade crystal first.")
                copy_to(db, staged, integrity.check)
            backup = replace(_described(staged), path=str(source))
        except (apsw.Error, Damaged) as error:
            cause = error.cause if isinstance(error, Damaged) else error
            raise StoreError(
                f"{source} is damaged, or is not crystal's: {cause}. Nothing was changed."
            ) from error
        if buried := _tombstones(store):
            with closing(connect(scratch)) as db, transaction(db, write=True):
                erasing.inherit(db, buried)
            scrubbing.run(scratch, threading.Event())
            backup = replace(_described(staged), path=str(source))
        kept = put_in_place(folder, staged)
    return Restored(backup, kept)


def _tombstones(store: Path) -> list[tuple[str, str]]:
    """As many as a damaged store still gives. SQLite would delete the log of an empty one."""
    found: list[Any] = []
    if store.exists() and store.stat().st_size:
        with suppress(apsw.Error), closing(_open(store, apsw.SQLITE_OPEN_READONLY)) as db:
            found.extend(db.execute("SELECT kind, uid FROM tombstones"))
    return found


def put_in_place(folder: Path, staged: Path) -> str | None:
    """Make the store in a workshop the real one. Returns where the earlier one is kept."""
    with closing(connect(staged.parent)) as new:  # which upgrades an older format
        new.pragma("journal_mode", "wal")
        with witnessed(new):  # so that it counts as later than any write to the earlier store
            new.execute("REPLACE INTO facts VALUES (?, ?)", (witness.FACT, witness.read(folder)))
    store, kept = folder / FILE_NAME, _new_file(folder / BACKUPS, "replaced")
    if not (store.exists() and _overwrite(folder, staged, kept)):
        _move_in(store, staged, kept)
    witness.record(folder, witness.read(staged.parent) or 0)
    return str(kept) if kept.exists() else None


@contextmanager
def workshop(folder: Path) -> Iterator[Path]:
    """A data folder for a store that is being put together."""
    with TemporaryDirectory(".tmp", ".", folder) as scratch:
        yield Path(scratch)


def _overwrite(folder: Path, staged: Path, kept: Path) -> bool:
    """As one transaction, after keeping a copy. False if the store is too damaged for that."""
    try:
        with suppress(TooNew):  # going back to an earlier version takes a restore
            connect(folder).close()
        with closing(_open(folder / FILE_NAME)) as db, closing(_open(staged)) as new:
            db.pragma("locking_mode", "exclusive")  # refused while any process has it open
            db.execute("BEGIN EXCLUSIVE; COMMIT")
            if (size := db.pragma("page_size")) != new.pragma("page_size"):
                new.pragma("journal_mode", "delete")  # in WAL mode a store keeps its page size
                new.execute(f"PRAGMA page_size = {size}; VACUUM")
            copy_to(db, kept)
            with db.backup("main", new, "main") as backup:
                backup.step()
    except apsw.BusyError:
        raise StoreError(_IN_USE) from None
    except (Damaged, apsw.CorruptError):
        return False
    except apsw.Error as error:
        raise StoreError(f"Cannot replace the store: {error}. It was left as it was.") from error
    return True


def _move_in(store: Path, staged: Path, kept: Path) -> None:
    """The old log goes with the old store, or SQLite would replay it into the new one."""
    for suffix in "", "-wal":
        if (file := Path(f"{store}{suffix}")).exists():
            with draft_of(Path(f"{kept}{suffix}")) as draft:
                shutil.copyfile(file, draft)
    for suffix in "-wal", "-shm":
        Path(f"{store}{suffix}").unlink(missing_ok=True)
    staged.replace(store)


def _described(file: Path) -> Backup:
    with closing(_open(file)) as db:
        conversations = one(db, "SELECT count(*) FROM sessions WHERE conversation_id = id")
        notes = one(db, "SELECT count(*) FROM notes") if db.pragma("user_version") > 1 else 0
    return Backup(str(file), file.stat().st_size, conversations, notes)


def _newest_first(folder: Path, *kinds: str) -> list[Path]:
    files = (file for kind in kinds for file in (folder / BACKUPS).glob(f"{kind}-*.db"))
    return sorted(files, key=lambda file: -file.stat().st_mtime_ns)


def _open(file: Path, flags: int = apsw.SQLITE_OPEN_READWRITE) -> Connection:
    return Connection(str(file), flags)


def _new_file(folder: Path, name: str) -> Path:
    make_private_folder(folder)
    return folder / f"{name}-{datetime.now():%Y%m%d-%H%M%S}-{os.urandom(2).hex()}.db"


@contextmanager
def alone(folder: Path) -> Iterator[None]:
    """A server keeps what it has read of the store, and would rank by that afterwards."""
    with ExitStack() as held:
        try:
            for name in _LOCKS:
                held.enter_context(FileLock(folder / name, timeout=0, mode=0o600))
        except Timeout:
            raise StoreError(_IN_USE) from None
        yield
