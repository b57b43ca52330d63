"""A session's file: the session as JSON, or a log of the changes that lead to it."""

import re
from collections import Counter
from pathlib import Path
from typing import Any

from crystal_mcp.sources.base import Session
from crystal_mcp.sources.editors.chats import Chat, text_id
from crystal_mcp.sources.editors.copilot import sessions
from crystal_mcp.sources.editors.profile import project_of
from crystal_mcp.sources.reading.jsonl import all_records
from crystal_mcp.sources.reading.records import DAMAGED, has_key, json_file, unknown
from crystal_mcp.text.values import Record, mapping, string, well_formed

WHOLE, SET, PUSH, UNSET = range(4)

_LOG_START = re.compile(rb'\W*"kind":\s*0\b')
_SESSION_KEY = re.compile(rb'"(?:responder|requester)Username"\s*:')


def is_one(path: Path) -> bool:
    if path.suffix == ".jsonl" and not _LOG_START.match(_head(path)):
        return False
    return has_key(path, _SESSION_KEY)


def id_of(path: Path) -> str:
    """For a file outside the editor's storage. An export has no id, and is known by its start."""
    data = _load(path, Counter())
    opening = sessions.opening(data) or well_formed(str(path))
    return string(data.get("sessionId")) or f"vscode-export-{text_id(opening)}"


def preferred(path: Path) -> Path:
    """Of a session's two files the log wins, unless it has lost its first line."""
    if path.parent.name.lower().endswith("chatsessions"):
        log, flat = path.with_suffix(".jsonl"), path.with_suffix(".json")
        if log.exists() and flat.exists():
            return log if _LOG_START.match(_head(log)) else flat
    return path


def read(id: str, path: Path) -> Chat:
    skipped: Counter[str] = Counter()
    session = Session(id, cwd=project_of(path.parent.parent))
    chat = sessions.read(_load(path, skipped), session, path.with_suffix(""))
    chat.skipped += skipped
    chat.whole = chat.whole and not skipped
    return chat


def _load(path: Path, skipped: Counter[str]) -> Record:
    if path.suffix == ".jsonl":
        return _replay(path, skipped)
    data = json_file(path)
    if data != "" and not isinstance(data, dict):
        skipped[DAMAGED] += 1
    return mapping(data)


def _replay(path: Path, skipped: Counter[str]) -> Record:
    session: Record = {}
    for entry in all_records(path, '{"kind":', skipped):
        kind = entry.get("kind")
        if kind == WHOLE and isinstance(entry.get("v"), dict):
            session = entry["v"]
        elif kind in (SET, PUSH, UNSET):
            try:
                _apply(session, entry)
            except (LookupError, TypeError):
                # Without its first line a log names much that is no part of the dialogue.
                if "inputState" not in str(entry.get("k")):
                    skipped["change that cannot be applied"] += 1
        else:
            skipped[unknown("change", kind)] += 1
    return session


def _apply(session: Record, entry: Record) -> None:
    if not isinstance(entry["k"], list):
        raise TypeError
    if not entry["k"]:
        return
    *parents, last = entry["k"]
    holder: Any = session
    for key in parents:
        holder = holder[key]
    if entry["kind"] == PUSH:
        items = (holder.get(last) if isinstance(holder, dict) else holder[last]) or []
        added = entry.get("v", [])
        if not isinstance(items, list) or not isinstance(added, list):
            raise TypeError
        if entry.get("i") is not None:
            del items[entry["i"] :]
        items += added
        holder[last] = items
    elif entry["kind"] == SET and "v" in entry:
        holder[last] = entry["v"]
    elif isinstance(holder, dict):
        holder.pop(last, None)
    else:
        holder[last] = None


def _head(path: Path) -> bytes:
    with path.open("rb") as file:
        return file.read(4096)
