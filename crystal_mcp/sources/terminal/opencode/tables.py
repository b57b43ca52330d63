"""Reads `opencode.db`. It also holds logins, so every query names a session table."""

import time
from functools import lru_cache
from pathlib import Path
from zlib import crc32

import apsw

from crystal_mcp.errors import InvalidInput
from crystal_mcp.sources.base import Batch, SourceFile
from crystal_mcp.sources.reading.database import WAL, reading, revision
from crystal_mcp.sources.terminal.opencode.session import SessionReader
from crystal_mcp.text.values import decoded, loaded

# A commit shows only some time after it is written, and file times are coarse.
SETTLED_SECONDS = 2

# Each table of sessions with those of its content. An upgrade copies sessions into the later.
_GENERATIONS = {"session": ("message", "part"), "session_v2": ("session_message",)}
# As bytes, since a row with bad UTF-8 would otherwise end the query.
_DATA = "CAST(data AS BLOB)"


def recognises(path: Path) -> bool:
    try:
        with reading(path) as db:
            return bool(_session_tables(db))
    except apsw.NotADBError:
        return False


def scan(path: Path) -> list[SourceFile]:
    """A database at rest is not opened again."""
    files = (file for file in (path, Path(f"{path}{WAL}")) if file.exists())
    if all(time.time() - file.stat().st_mtime > SETTLED_SECONDS for file in files):
        return _settled_sessions(path, revision(path))
    return _sessions(path)


@lru_cache(maxsize=8)
def _settled_sessions(path: Path, _revision: str) -> list[SourceFile]:
    return _sessions(path)


def _sessions(path: Path) -> list[SourceFile]:
    if not path.exists():  # a WAL that was left behind
        return []
    found = {}
    with reading(path) as db:
        tables = _session_tables(db)
        if not tables:
            raise InvalidInput("It has no table of sessions that this version of crystal knows.")
        for table in tables:
            # A session's own time does not move while a reply streams in.
            totals = " UNION ALL ".join(
                f"SELECT time_updated, octet_length(data) AS size FROM {content} "
                "WHERE session_id = session.id"
                for content in _GENERATIONS[table]
            )
            select = f"""SELECT id, quote(time_updated) || hex(title), (
                SELECT json_array(count(*), total(time_updated), total(size)) FROM ({totals})
            ) FROM {table} session WHERE typeof(id) = 'text'"""
            for id, header, content in db.execute(select):
                count, updated, size = decoded(content)
                stamp = f"{table}:{crc32(header.encode())}:{count}:{updated}"
                found[id] = SourceFile(id, str(path), stamp, int(size))
    return list(found.values())


def read(path: Path, id: str) -> Batch:
    reader = SessionReader(id)
    with reading(path) as db, db:  # one transaction, so that messages and parts agree
        for table in reversed(_session_tables(db)):
            select = f"""SELECT parent_id, directory, CAST(title AS BLOB), time_updated
                FROM {table} WHERE id = ?"""
            header = db.execute(select, (id,)).fetchone()
            if header:
                parent, folder, title, updated = header
                reader.describe(parent, folder, (title or b"").decode(errors="replace"), updated)
                (_read_v1 if table == "session" else _read_v2)(db, id, reader)
                break
    return reader.finish()


def _session_tables(db: apsw.Connection) -> list[str]:
    present = {name for (name,) in db.execute("SELECT name FROM sqlite_schema")}
    return [table for table, content in _GENERATIONS.items() if present >= {table, *content}]


def _read_v1(db: apsw.Connection, session: str, reader: SessionReader) -> None:
    messages = f"""SELECT id, time_created, {_DATA} FROM message
        WHERE session_id = ? ORDER BY time_created, id"""
    parts = f"SELECT id, {_DATA} FROM part WHERE message_id = ? ORDER BY id"
    for id, created, data in db.execute(messages, (session,)):
        content = [(str(part), loaded(data)) for part, data in db.execute(parts, (id,))]
        reader.take_v1(str(id), created, loaded(data), content)


def _read_v2(db: apsw.Connection, session: str, reader: SessionReader) -> None:
    messages = f"""SELECT id, type, time_created, {_DATA} FROM session_message
        WHERE session_id = ? ORDER BY seq"""
    for id, kind, created, data in db.execute(messages, (session,)):
        reader.take_v2(str(id), str(kind), created, loaded(data))
