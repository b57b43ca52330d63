"""Which projects leave this machine, and for whom."""

from collections.abc import Mapping
from dataclasses import replace
from typing import get_args

from crystal_mcp.errors import InvalidInput, NotFound
from crystal_mcp.memory import location
from crystal_mcp.models.sync import GLOBAL, Audience, Choice
from crystal_mcp.store import exclusions
from crystal_mcp.store.db import Connection, one, rows
from crystal_mcp.store.filters import Filters, refuse_namesakes
from crystal_mcp.sync import outbox
from crystal_mcp.system.files import expanded


def listed(db: Connection, condition: str = "audience != 'nobody'") -> list[Choice]:
    select = f"SELECT key, name, audience, conversations FROM sync_projects WHERE {condition}"
    return [
        Choice(key, name, audience, bool(conversations))
        for key, name, audience, conversations in rows(db, select + " ORDER BY name, key")
    ]


def untold(db: Connection) -> list[Choice]:
    """Choices that take something back, and have yet to reach the server."""
    return listed(db, "version IS NULL")


def allows(db: Connection, note: int) -> bool:
    """A change to a teammate's note is for the team, so it needs that choice."""
    select = """SELECT key, ifnull(project_name, name), cwd FROM shown_notes
        JOIN sync_projects ON key = shared_under
        WHERE id = ? AND (audience = 'team' OR audience = 'private' AND NOT instr(uuid, '@'))"""
    project = one(db, select, note)
    # The rule too, since a note that was made a moment ago may have yet to be marked.
    return bool(project) and (
        project[0] == GLOBAL or not exclusions.rule(db).covers_project(*project)
    )


def named(db: Connection, project: str | None) -> dict[str, str]:
    """The name of each key that a project has had. None stands for the global notes."""
    if project is None:
        return {GLOBAL: GLOBAL}
    if Filters.parse(project=project).keys:
        return _of_folder(db, project)
    refuse_namesakes(db, project)
    select = """SELECT key, min(name) FROM (
            SELECT project_key AS key, project_name AS name FROM sessions
            UNION SELECT project_key, project_name FROM notes
            UNION SELECT key, name FROM sync_projects
        ) WHERE key = ?1 OR name = ?1 COLLATE NOCASE AND key IS NOT NULL GROUP BY key"""
    found = {key: name or key for key, name in rows(db, select, project)}
    if not found:
        raise NotFound(f"No project is called {project!r}. Give its folder, such as `.`.")
    if len(found) > 1:  # one of them is known only from another machine
        raise InvalidInput(
            f"Several projects are called {project!r}. Give a folder, or one of these keys: "
            f"{', '.join(found)}."
        )
    return found


def keep(db: Connection, choice: Choice, version: str | None) -> None:
    db.execute(
        """INSERT INTO sync_projects VALUES (?1, ?2, ?3, ?4, ?5, ?4) ON CONFLICT DO UPDATE SET
        (name, audience, conversations, version) = (?2, ?3, ?4, ?5),
        had_conversations = had_conversations OR ?4""",
        (*vars(choice).values(), version),
    )
    if choice.audience != "nobody":  # the server may have dropped it all in between
        outbox.add_project(db, choice.key)


def are_current(db: Connection, shared: Mapping[Choice, str]) -> bool:
    return _versions(db) == {choice.key: version for choice, version in shared.items()}


def narrow(db: Connection, shared: Mapping[Choice, str]) -> None:
    """A server that has gone back in time may hold a choice that the user has since narrowed."""
    own = {choice.key: choice for choice in listed(db, "true")}
    for theirs in shared:
        ours = own.get(theirs.key, theirs)
        audience = min(ours.audience, theirs.audience, key=get_args(Audience).index)
        conversations = ours.conversations and theirs.conversations
        if (both := replace(theirs, audience=audience, conversations=conversations)) != theirs:
            keep(db, both, None)


def adopt(db: Connection, shared: Mapping[Choice, str]) -> None:
    """Follow the server, except in an unsharing that it has yet to be told of."""
    versions = _versions(db)
    for choice, version in shared.items():
        if versions.pop(choice.key, "") not in (version, None):
            keep(db, choice, version)
    lost = [(key,) for key, version in versions.items() if version]
    db.executemany("DELETE FROM sync_projects WHERE key = ?", lost)


def _versions(db: Connection) -> dict[str, str | None]:
    return dict(rows(db, "SELECT key, version FROM sync_projects"))


def _of_folder(db: Connection, typed: str) -> dict[str, str]:
    folder = expanded(typed).resolve()
    if not folder.is_dir() and not location.is_known(db, str(folder)):
        raise NotFound(f"There is no folder {folder}. Give a project's folder or its name.")
    where = location.locate(db, None, str(folder))
    return {key: where.name or key for key in where.keys}
