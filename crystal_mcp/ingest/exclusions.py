"""Keeps the projects that the user has excluded out of the store."""

from collections.abc import Iterable, Sequence

from crystal_mcp import projects
from crystal_mcp.sources.base import Session
from crystal_mcp.store import tombstones
from crystal_mcp.store.db import Connection
from crystal_mcp.store.exclusion_rule import ExclusionRule
from crystal_mcp.store.exclusions import REASON as REASON


def covers(patterns: Sequence[str], session: Session) -> bool:
    if not patterns or not session.cwd:
        return False
    project = projects.identify(session.cwd, session.remote)
    return ExclusionRule(patterns).covers_project(project.key, project.name, session.cwd)


def note(db: Connection, uids: Iterable[str]) -> None:
    """So that a title or a subagent, which may name no folder, stays out as well."""
    for uid in uids:
        tombstones.add(db, "excluded", uid)
        db.execute("UPDATE sessions SET title = NULL WHERE uid = ? AND NOT message_count", (uid,))


def reconsider(db: Connection, patterns: Sequence[str]) -> None:
    """`Store` does this around each transaction."""
