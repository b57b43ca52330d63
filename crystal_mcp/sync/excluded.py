"""Holds sync to this machine's `excludedProjects`, whatever was chosen on any machine."""

from collections.abc import Sequence

from crystal_mcp.ingest import exclusions
from crystal_mcp.sources.base import Session
from crystal_mcp.store.db import Connection, fact, set_fact


def patterns(db: Connection) -> list[str]:
    """Those that the last round went by."""
    return str(fact(db, "sync_excluded") or "").splitlines()


def keep(db: Connection, wanted: Sequence[str]) -> None:
    exclusions.reconsider(db, wanted)
    set_fact(db, "sync_excluded", "\n".join(wanted))


def covers(db: Connection, key: str | None, name: str | None, folder: str | None) -> bool:
    """The folder may not exist here, so the stored name and key stand in for its remote."""
    listed = patterns(db)
    return any(
        exclusions.covers(listed, Session("", cwd=folder or "/", remote=known))
        for known in (name, key)
        if known
    )
