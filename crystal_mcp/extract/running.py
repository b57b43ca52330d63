"""Gives each waiting session to every extractor: read without a lock, then saved in one step."""

import logging
import threading
from collections import deque
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from typing import Any

import apsw

from crystal_mcp.extract import EXTRACTORS, load
from crystal_mcp.extract.base import StoredSession
from crystal_mcp.store.db import Connection, one, transaction

MESSAGES_AT_ONCE = 2_000
"""Bounds both the memory that a session needs and the time that the write lock is held."""

log = logging.getLogger(__name__)


@dataclass
class _Stretch:
    session: StoredSession
    changes: int
    """The session's count in `unextracted` when it was read."""
    found: dict[str, Any]
    """By the name of the extractor."""


def catch_up(db: Connection, sessions: Iterable[int], stop: threading.Event) -> None:
    """Safe to kill. A session that changes meanwhile is left waiting."""
    pending = deque(sessions)
    while pending and not stop.is_set():
        stretches: list[_Stretch] = []
        size = 0
        with transaction(db, write=False):
            while pending and size < MESSAGES_AT_ONCE:
                stretch = _read(db, pending.popleft())
                if stretch:
                    stretches.append(stretch)
                    size += stretch.session.until - stretch.session.since + 1
        with transaction(db, write=True):
            for stretch in stretches:
                if _save(db, stretch) and not stretch.session.is_last_stretch:
                    pending.appendleft(stretch.session.id)


def _read(db: Connection, id: int) -> _Stretch | None:
    # A subagent may name no folder or branch of its own.
    select = """SELECT changes, position, length, c.id AND s.repeated_in IS NULL,
            s.uid, s.source, c.id, c.uid, ifnull(s.project_key, c.project_key),
            ifnull(s.project_name, c.project_name), ifnull(s.cwd, c.cwd),
            ifnull(s.branch, c.branch), ifnull(s.last_at, s.created_at), s.file_path IS ''
        FROM unextracted JOIN sessions s ON s.id = session_id JOIN documents d ON d.id = s.id
        LEFT JOIN sessions c ON c.id = s.conversation_id WHERE session_id = ?"""
    row = one(db, select, id)
    if not row:
        return None
    changes, since, length, is_shown, *described = row
    until = min(since + MESSAGES_AT_ONCE, length)
    columns = [*described, min(since, until), until, until == length]
    session = StoredSession(db, id, *columns)
    if not is_shown:
        session = replace(session, since=0, until=0, is_last_stretch=True)
    found = {}
    for name in EXTRACTORS:
        with _isolated(name, session):
            found[name] = load(name).read(session)
    return _Stretch(session, changes, found)


def _save(db: Connection, stretch: _Stretch) -> bool:
    """False if the session has changed or was forgotten since it was read."""
    session = stretch.session
    changes = one(db, "SELECT changes FROM unextracted WHERE session_id = ?", session.id)
    if changes != stretch.changes:
        return False
    if session.is_last_stretch:
        db.execute("DELETE FROM unextracted WHERE session_id = ?", (session.id,))
    else:
        advance = "UPDATE unextracted SET position = ? WHERE session_id = ?"
        db.execute(advance, (session.until, session.id))
    for name, found in stretch.found.items():
        with _isolated(name, session), db:  # a savepoint, so that a failure leaves no half
            load(name).save(db, session, found)
    return True


@contextmanager
def _isolated(name: str, session: StoredSession) -> Iterator[None]:
    """One odd session must not stop the others, nor one extractor the rest."""
    try:
        yield
    except apsw.Error:
        raise
    except Exception:
        log.exception("The extractor %r failed on session %s.", name, session.uid)
