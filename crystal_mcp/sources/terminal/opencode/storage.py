"""Reads the `storage` folder of OpenCode 1.1, which later versions leave in place."""

import re
from collections.abc import Iterator
from pathlib import Path

from crystal_mcp.sources.base import Batch, SourceFile, stamped
from crystal_mcp.sources.reading.records import json_file
from crystal_mcp.sources.terminal.opencode.session import SessionReader
from crystal_mcp.text import times
from crystal_mcp.text.values import dig

KEY_PREFIX = "storage/"

_FILE = re.compile(r"[/\\](session|message|part)[/\\]([\w-]+)[/\\]((?:ses|msg|prt)_\w+)\.json$")
_SESSION_ID = re.compile(r"ses_\w+")


class Scanner:
    """Tells which session each file belongs to."""

    def __init__(self) -> None:
        # A part's path names only its message. Messages are met first, which saves opening parts.
        self._session_of_message: dict[str, str] = {}

    def scan(self, path: str) -> Iterator[SourceFile]:
        found = _FILE.search(path)
        if not found:
            return
        kind, folder, name = found.groups()
        if kind == "session":
            session = name
        elif kind == "message":
            session = self._session_of_message[name] = folder
        else:
            session = self._session_of_message.get(folder) or dig(
                json_file(Path(path)), "sessionID"
            )
        if isinstance(session, str) and _SESSION_ID.fullmatch(session):
            yield stamped(KEY_PREFIX + session, path)


def recognises(path: Path) -> bool:
    return bool(_FILE.search(str(path)))


def read(root: Path, id: str) -> Batch:
    reader = SessionReader(id)
    file = next(root.glob(f"session/*/{id}.json"), None)
    if file:
        header = json_file(file)
        parent, folder, title = (dig(header, key) for key in ("parentID", "directory", "title"))
        reader.describe(parent, folder, title, dig(header, "time", "updated"))
    messages = _values(root / "message" / id)
    created = {name: times.recorded(dig(data, "time", "created")) for name, data in messages}

    if all(created.values()):  # else by id, which mostly rises with time too
        messages.sort(key=lambda message: created[message[0]] or 0)
    for name, data in messages:
        reader.take_v1(name, created[name], data, _values(root / "part" / name))
    return reader.finish()


def _values(folder: Path) -> list[tuple[str, object]]:
    return [
        (file.stem, json_file(file)) for file in sorted(folder.glob("*.json")) if recognises(file)
    ]
