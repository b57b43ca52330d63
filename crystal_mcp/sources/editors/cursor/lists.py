"""The lists of chats. Any may be stale or absent, so they only tell where a chat belongs."""

from collections import defaultdict
from contextlib import suppress
from functools import lru_cache
from pathlib import Path

import apsw

from crystal_mcp.sources.editors import profile
from crystal_mcp.sources.editors.items import items
from crystal_mcp.sources.reading import database
from crystal_mcp.text.values import Record, dig, listed, loaded, mapping, string

_NO_FOLDER = "empty-window"
_COLUMNS = ("workspaceId", "isSubagent", "value")

# By `workspaceStorage` folder: the window that lists each chat.
_windows: defaultdict[Path, dict[str, Path]] = defaultdict(dict)
_revisions_read: dict[Path, str] = {}


def header(id: str, path: Path, db: apsw.Connection) -> Record:
    """A chat's entry in the global table or, before there was one, in the global list."""
    present = {column[1] for column in db.execute("PRAGMA table_info(composerHeaders)")}
    if "composerId" in present:
        window, subagent, value = (name if name in present else "NULL" for name in _COLUMNS)
        select = f"""SELECT {window}, {subagent}, CAST({value} AS BLOB)
            FROM composerHeaders WHERE composerId = ?"""
        rows = database.rows(db, select, id)
        if rows:
            window, subagent, value = rows[0]
            return {"workspaceId": window, "isSubagent": subagent} | mapping(loaded(value))
    return _global_list(path, database.revision(path)).get(id, {})


def project(id: str, composer: Record, path: Path) -> str | None:
    storage = path.parent.parent / profile.WINDOWS
    identifier = composer.get("workspaceIdentifier")
    window = string(dig(identifier, "id")) or string(composer.get("workspaceId"))
    if window == _NO_FOLDER:
        return None
    repositories = (dig(repo, "repoPath") for repo in listed(composer.get("trackedGitRepos")))
    return (
        profile.project_at(dig(identifier, "uri") or dig(identifier, "configPath"))
        or (profile.project_of(storage / window) if window.isalnum() else None)
        or _project_listing(id, storage)
        or profile.path_of(next(repositories, None))
    )


def _project_listing(id: str, storage: Path) -> str | None:
    windows = _windows[storage]
    if id not in windows:
        for state in sorted(storage.glob(f"*/{profile.STATE}")):
            # A damaged window is reported by its own scan. A locked one is worth waiting for.
            with suppress(apsw.Error, FileNotFoundError):
                revision = database.revision(state)
                if _revisions_read.get(state) != revision:
                    windows |= dict.fromkeys(_listed(state, "composer.composerData"), state.parent)
                    _revisions_read[state] = revision
    return profile.project_of(windows[id]) if id in windows else None


@lru_cache(maxsize=2)
def _global_list(path: Path, _revision: str) -> dict[str, Record]:
    return _listed(path, "composer.composerHeaders")


def _listed(path: Path, key: str) -> dict[str, Record]:
    with database.reading(path) as db:
        heads = [head for value in items(db, key) for head in listed(dig(value, "allComposers"))]
    return {id: head for head in heads if (id := string(dig(head, "composerId")))}
