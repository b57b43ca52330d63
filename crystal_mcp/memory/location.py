"""Which project a request is about, under every key that the store may know it by."""

from dataclasses import dataclass
from pathlib import Path

from msgspec import json

from crystal_mcp import projects
from crystal_mcp.store.db import Connection, column, one
from crystal_mcp.store.filters import Filters


@dataclass(frozen=True)
class ProjectLocation:
    key: str | None = None
    name: str | None = None
    folder: str | None = None
    keys: tuple[str, ...] = ()

    def filters(self, kind: str | None = None) -> Filters:
        return Filters(keys=self.keys, kind=kind, scope="project")

    def relative(self, file: str) -> str:
        """A path as it reads in every worktree and clone."""
        top = self.folder and (projects.repository_of(Path(self.folder)) or self.folder)
        path = projects.portable(file).removeprefix("./")
        return path.removeprefix(projects.portable(str(Path(top))) + "/") if top else path


def locate(db: Connection, key: str | None, folder: str | None) -> ProjectLocation:
    """A given key wins over the folder's."""
    found = projects.identify(folder) if folder else None
    name, keys = (found.name if found else None), [key] if key else []
    if folder and found and key in (None, "", found.key):
        # The folder may have had another key, before it was a repository or had a remote.
        earlier = column(db, "SELECT DISTINCT project_key FROM sessions WHERE cwd = ?", folder)
        earlier += column(db, "SELECT DISTINCT project_key FROM notes WHERE cwd = ?", folder)
        same = [
            k for k in earlier if k and not (k.startswith("git:") and found.key.startswith("git:"))
        ]
        keys = [found.key, *same]
    if not keys:
        return ProjectLocation()
    canonical = one(db, "SELECT canonical FROM project_aliases WHERE alias = ?", keys[0]) or keys[0]
    aliases = """SELECT alias FROM project_aliases
        WHERE canonical IN (SELECT value FROM json_each(?1))
        UNION SELECT canonical FROM project_aliases
        WHERE alias IN (SELECT value FROM json_each(?1))"""
    keys += column(db, aliases, json.encode([canonical, *keys]).decode())
    if found and found.key not in (canonical, *keys) and found.key[:4] == canonical[:4] == "git:":
        name = folder = None  # another repository, whose files prove nothing about this one
    named = "SELECT project_name FROM notes WHERE project_key = ? AND project_name > '' LIMIT 1"
    return ProjectLocation(
        canonical, name or one(db, named, canonical), folder, tuple(dict.fromkeys(keys))
    )


def is_known(db: Connection, folder: str) -> bool:
    """Whether any conversation or note belongs to the folder's project."""
    select = """SELECT 1 FROM notes WHERE project_key = ?1
        UNION ALL SELECT 1 FROM sessions WHERE project_key = ?1 LIMIT 1"""
    return bool(one(db, select, projects.identify(folder).key))
