"""The steps of a repair, in order. The damaged store is only read, and is kept."""

from contextlib import ExitStack, closing, suppress
from dataclasses import dataclass
from math import inf
from pathlib import Path

import apsw

from crystal_mcp import backups
from crystal_mcp.errors import Damaged
from crystal_mcp.repair import mending, salvage
from crystal_mcp.repair.pages import Pages
from crystal_mcp.repair.salvage import Copy
from crystal_mcp.store import integrity
from crystal_mcp.store.db import FILE_NAME, MIGRATIONS, connect, transaction


@dataclass(frozen=True)
class Rebuilt:
    damage: str
    drawn_from: list[str]
    """The files that gave something."""
    replaced: str | None
    """Where the damaged store is kept."""


def run(folder: Path) -> Rebuilt | None:
    """None if the store is sound."""
    try:
        with closing(connect(folder)) as db, transaction(db, write=False):
            integrity.check(db)
        return None
    except Damaged as error:
        damage = error.cause
    with backups.alone(folder), backups.workshop(folder) as workshop:
        with closing(connect(workshop, bulk=True)) as db, ExitStack() as files:
            db.pragma("foreign_keys", False)
            db.config(apsw.SQLITE_DBCONFIG_ENABLE_TRIGGER, 0)
            with transaction(db, write=True):
                used = salvage.fill(db, _copies(folder, files))
                mending.reconcile(db)
        with closing(connect(workshop)) as db, transaction(db, write=True):
            mending.derive(db)
            integrity.check(db)
        kept = backups.put_in_place(folder, workshop / FILE_NAME)
    return Rebuilt(damage, list(dict.fromkeys(used)), kept)


def _copies(folder: Path, files: ExitStack) -> list[Copy]:
    """The newest first. A page that is bad in the log may be good, if older, in the file."""
    store, log, own = folder / FILE_NAME, b"", []
    with suppress(FileNotFoundError):
        log = Path(f"{store}-wal").read_bytes()
    with suppress(FileNotFoundError):
        file = files.enter_context(store.open("rb"))
        own = [Copy(str(store), Pages(file, each)) for each in dict.fromkeys([log, b""])]
    saved = [
        Copy(str(path), pages)
        for path in backups.restorable(folder)
        if ((pages := Pages(files.enter_context(path.open("rb")))).format() or 0) <= len(MIGRATIONS)
    ]
    latest = (own and own[0].last_write()) or inf
    ahead = [copy for copy in saved if (copy.last_write() or 0) > latest]
    return ahead + own + [copy for copy in saved if copy not in ahead]
