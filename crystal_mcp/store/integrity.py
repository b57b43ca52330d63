"""Whether a store is sound: its pages, its references, and the text in its rows."""

import json
from collections.abc import Callable
from typing import Any

from apsw import CorruptError
from zstandard import ZstdError

from crystal_mcp.store.db import Connection, one, rows
from crystal_mcp.store.encoding import unpack

GARBLED = (ValueError, TypeError, ZstdError)
# A long value ends on a page of its own, where SQLite's check cannot tell text from garbage.
READERS: dict[str, tuple[str, Callable[[Any], object]]] = {
    "messages": ("body", unpack),
    "notes": ("content", json.loads),
    "note_revisions": ("content", json.loads),
}


def check(db: Connection) -> None:
    """Raises what SQLite itself would on meeting the damage."""
    if (found := one(db, "PRAGMA integrity_check(1)")) != "ok":
        raise CorruptError(found.splitlines()[-1])
    if rows(db, "PRAGMA foreign_key_check"):
        raise CorruptError("rows refer to others that are missing")
    for table, (column, read) in READERS.items():
        try:
            if db.table_exists(None, table):  # a backup may be of an older format
                for (value,) in db.execute(f"SELECT {column} FROM {table}"):
                    read(value)
        except GARBLED:
            raise CorruptError(f"a row of {table} is garbled") from None
