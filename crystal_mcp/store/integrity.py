"""Whether a store is sound: its pages, its references, and the text in its rows."""

import json
from collections.abc import Callable
from typing import Any

from apsw import CorruptError

from crystal_mcp.store.db import Connection, one, rows
from crystal_mcp.store.encoding import unpack_utf8
from crystal_mcp.store.rows import digest_of


def _has_its_digest(role: str, body: str | bytes, digest: int) -> bool:
    return digest_of(role, unpack_utf8(body)) == digest


GARBLED = (ValueError, TypeError, AttributeError, CorruptError)
# SQLite's own check cannot tell text from garbage. Each test gets these columns of a row.
TESTS: dict[str, tuple[list[str], Callable[..., Any]]] = {
    "messages": (["role", "body", "digest"], _has_its_digest),
    "notes": (["content"], json.loads),
    "note_revisions": (["content"], json.loads),
}


def check(db: Connection) -> None:
    """Raises what SQLite itself would on meeting the damage."""
    found = one(db, "PRAGMA integrity_check(1)")
    if found != "ok":
        raise CorruptError(found.splitlines()[-1])
    if rows(db, "PRAGMA foreign_key_check"):
        raise CorruptError("rows refer to others that are missing")
    for table, (columns, test) in TESTS.items():
        # A backup may be of an older format.
        if db.table_exists(None, table) and not _all_pass(db, table, columns, test):
            raise CorruptError(f"a row of {table} is garbled")


def _all_pass(db: Connection, table: str, columns: list[str], test: Callable[..., Any]) -> bool:
    try:
        return all(test(*row) for row in db.execute(f"SELECT {', '.join(columns)} FROM {table}"))
    except GARBLED:
        return False
