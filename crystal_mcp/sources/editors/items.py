"""Chats that an editor keeps as JSON lists under a few keys of its `state.vscdb`.

The same table holds the user's login, so only named keys are ever selected.
"""

import os
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from functools import lru_cache
from pathlib import Path
from typing import Any
from zlib import crc32

import apsw
from msgspec import json

from crystal_mcp.sources.base import Session, SourceFile
from crystal_mcp.sources.editors.chats import Chat
from crystal_mcp.sources.editors.profile import STATE, project_of
from crystal_mcp.sources.reading import database
from crystal_mcp.sources.reading.records import DAMAGED, objects
from crystal_mcp.text.values import Record, loaded, string


def items(db: apsw.Connection, pattern: str) -> list[Any]:
    """The values of the keys that match a glob."""
    if not database.has_table(db, "ItemTable"):
        return []
    select = "SELECT CAST(value AS BLOB) FROM ItemTable WHERE key GLOB ? ORDER BY key"
    return [loaded(value) for (value,) in database.rows(db, select, pattern)]


class ItemChats:
    def __init__(
        self,
        patterns: Sequence[str],
        read: Callable[[Record, Session, Path], Chat],
        *,
        id_key: str,
        list_key: str | None = None,
    ) -> None:
        """A value is a list of chats, or an object with that list under `list_key`."""
        self._patterns, self._read = patterns, read
        self._id_key, self._list_key = id_key, list_key
        self._scans: dict[Path, tuple[str, list[SourceFile]]] = {}
        self._entries = lru_cache(maxsize=2)(self._load)

    def scan(self, path: Path) -> list[SourceFile]:
        revision = database.revision(path)
        if path not in self._scans or self._scans[path][0] != revision:
            self._scans[path] = revision, list(self._files(path, revision))
        return self._scans[path][1]

    def recognises(self, path: Path) -> bool:
        return path.name == STATE and bool(self.scan(path))

    def copies(self, key: str, path: Path) -> list[Chat]:
        entries, skipped = self._entries(path, database.revision(path))
        if key == _damage_key(path):
            return [Chat(path, Session(key), [], skipped)]
        return [
            self._read(entry, Session(key, cwd=project_of(path.parent)), path)
            for entry in entries.get(key, [])
        ]

    def _files(self, path: Path, revision: str) -> Iterator[SourceFile]:
        entries, skipped = self._entries(path, revision)
        for key, copies in entries.items():
            data = json.encode(copies)
            yield SourceFile(key, str(path), str(crc32(data)), len(data))
        if skipped:
            yield SourceFile(_damage_key(path), str(path), str(skipped.total()), 0)

    def _load(self, path: Path, _revision: str) -> tuple[dict[str, list[Record]], Counter[str]]:
        with database.reading(path) as db:
            values = [value for pattern in self._patterns for value in items(db, pattern)]
        entries: dict[str, list[Record]] = {}
        skipped: Counter[str] = Counter()
        for value in values:
            chats = value.get(self._list_key) if isinstance(value, dict) else value
            for entry in objects(chats, skipped):
                id = string(entry.get(self._id_key))
                if id:
                    entries.setdefault(id, []).append(entry)
                else:
                    skipped[DAMAGED] += 1
        return entries, skipped


def _damage_key(path: Path) -> str:
    """Stands for the chats whose ids cannot be read, so that they are counted too."""
    return f"damaged:{crc32(os.fsencode(path))}"
