"""Keeps the projects that the user has excluded out of the store."""

from collections.abc import Iterable, Sequence
from fnmatch import fnmatchcase
from pathlib import Path, PurePosixPath

from crystal_mcp import projects
from crystal_mcp.sources.base import Session
from crystal_mcp.store import tombstones
from crystal_mcp.store.db import Connection, fact, set_fact

REASON = "conversation in an excluded project"


def covers(patterns: Sequence[str], session: Session) -> bool:
    """A pattern names a project, or a folder at or above the session's. Case does not matter."""
    if not patterns or not session.cwd:
        return False
    folder = PurePosixPath(session.cwd.replace("\\", "/"))
    project = projects.identify(session.cwd, session.remote)
    names = [project.name, project.key, *map(str, (folder, *folder.parents))]
    home = Path.home().as_posix()
    for pattern in patterns:
        pattern = pattern.replace("\\", "/").rstrip("/")
        pattern = (home + pattern[1:] if pattern.startswith("~") else pattern).lower()
        # A folder's own name may hold brackets, which a pattern would read as a choice.
        if any(name == pattern or fnmatchcase(name, pattern) for name in map(str.lower, names)):
            return True
    return False


def note(db: Connection, uids: Iterable[str]) -> None:
    """So that a title or a subagent, which may name no folder, stays out as well."""
    for uid in uids:
        tombstones.add(db, "excluded", uid)
        db.execute("UPDATE sessions SET title = NULL WHERE uid = ? AND NOT message_count", (uid,))


def reconsider(db: Connection, patterns: Sequence[str]) -> None:
    """When the patterns change, whatever was left out is read again."""
    if (fact(db, "excluded_projects") or "") != (listed := "\n".join(patterns)):
        set_fact(db, "excluded_projects", listed)
        db.execute("DELETE FROM tombstones WHERE kind = 'excluded'")
        left_out = "FROM transcripts WHERE instr(skipped, ?)"
        db.execute(
            f"DELETE FROM source_files WHERE (source, key) IN (SELECT source, key {left_out})",
            (REASON,),
        )
        db.execute(f"DELETE {left_out}", (REASON,))
