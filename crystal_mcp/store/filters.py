"""Narrows a search or a list. Filters apply before results are cut to the best few."""

import json
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, get_args

from crystal_mcp import projects
from crystal_mcp.errors import InvalidInput
from crystal_mcp.models import OutcomeType
from crystal_mcp.sources import known_name
from crystal_mcp.store.db import Connection, rows
from crystal_mcp.system.files import expanded
from crystal_mcp.text import times
from crystal_mcp.text.values import well_formed

KINDS = ("conversation", "note")
OUTCOMES: tuple[OutcomeType, ...] = get_args(OutcomeType)

# Either path may be the longer: agents record some as absolute and some as relative.
SAME_FILE = r"""(substr('/' || replace(path, '\', '/'), -length(:file) - 1) = '/' || :file
    OR substr(:file, -length(path) - 1) = '/' || path)"""
_IN_PROJECT = """({0}.project_name = :project COLLATE NOCASE OR {0}.cwd = :project
    OR {0}.project_key = :project OR {0}.project_key IN (SELECT value FROM json_each(:keys)))"""
_HAS_KEY = "{0}.project_key IN (SELECT value FROM json_each(:keys))"
_ON_CONVERSATIONS = {
    "project": _IN_PROJECT.format("c"),
    "only_keys": _HAS_KEY.format("c"),
    "scope": ":scope = 'project'",
    "source": "c.source = :source",
    "since": "c.last_at >= :since",
    "until": "c.first_at <= :until",
    "tag": "false",
    "outcome": "false",
    "file": f"""c.id IN (SELECT conversation_id FROM touched_files
        JOIN sessions ON sessions.id = document_id WHERE {SAME_FILE})""",
}
_ON_NOTES = {
    "project": _IN_PROJECT.format("n"),
    "only_keys": _HAS_KEY.format("n"),
    "scope": "n.scope = :scope",
    "source": "n.source_agent = replace(:source, 'claude-code', 'claude')",
    "since": "n.at >= :since",
    "until": "n.at <= :until",
    "tag": "n.id IN (SELECT note_id FROM note_tags JOIN tags ON id = tag_id WHERE name = :tag)",
    "outcome": "n.content ->> 'outcome_type' = :outcome",
    "file": f"n.document_id IN (SELECT document_id FROM touched_files WHERE {SAME_FILE})",
}


@dataclass(frozen=True)
class Filters:
    project: str | None = None
    keys: tuple[str, ...] | None = None
    """The keys that the project has had. They can stand without `project`."""
    source: str | None = None
    kind: str | None = None
    since: int | None = None
    until: int | None = None
    tag: str | None = None
    file: str | None = None
    scope: str | None = None
    outcome: str | None = None
    with_excluded: bool = False
    """Only forgetting reaches into excluded projects."""

    def __post_init__(self) -> None:
        if self.outcome and self.outcome not in OUTCOMES:
            raise InvalidInput(
                f"There is no kind {self.outcome!r}. Use one of: {', '.join(OUTCOMES)}."
            )

    @classmethod
    def parse(
        cls,
        *,
        project: str | None = None,
        source: str | None = None,
        kind: str | None = None,
        since: str | None = None,
        until: str | None = None,
        tag: str | None = None,
        file: str | None = None,
    ) -> "Filters":
        """From a user's words. A relative project folder is relative to this process."""
        kind = kind.strip().lower().removesuffix("s") if kind else None
        if kind is not None and kind not in KINDS:
            raise InvalidInput(f"There is no kind {kind!r}. Use one of: {', '.join(KINDS)}.")
        filters = cls(
            well_formed(project) if project else None,
            _keys_of_folder(project) if project else None,
            known_name(source) if source else None,
            kind,
            times.period(since)[0] if since else None,
            times.period(until)[1] if until else None,
            well_formed(tag).strip().lower() if tag else None,
            well_formed(file).replace("\\", "/").removeprefix("./") if file else None,
        )
        if filters.since and filters.until and filters.since > filters.until:
            raise InvalidInput(f"`since` ({since}) is later than `until` ({until}). Swap them.")
        return filters

    def on_conversations(self) -> str:
        """An SQL condition on the sessions row `c`, to run with `values`."""
        return self._condition("c", _ON_CONVERSATIONS)

    def on_notes(self) -> str:
        """An SQL condition on the notes row `n`, to run with `values`."""
        return self._condition("n", _ON_NOTES)

    def values(self, **others: object) -> dict[str, Any]:
        return vars(self) | {"keys": json.dumps(self.keys)} | others

    def _condition(self, row: str, conditions: Mapping[str, str]) -> str:
        used = vars(self) | {"only_keys": None if self.project else self.keys}
        shown = "true" if self.with_excluded else f"NOT {row}.is_excluded"
        return " AND ".join([shown, *(sql for n, sql in conditions.items() if used[n] is not None)])


def refuse_namesakes(db: Connection, name: str | None) -> None:
    """Two clients may each have an `api`. A search may cover both; erasing or sharing may not."""
    select = """SELECT project_key, max(cwd) FROM (
            SELECT project_key, project_name, cwd FROM sessions WHERE conversation_id = id
            UNION SELECT project_key, project_name, cwd FROM notes
        ) WHERE project_name = ? COLLATE NOCASE AND project_key IS NOT NULL GROUP BY 1 ORDER BY 2"""
    if len(found := rows(db, select, name)) > 1:
        choices = "".join(f"\n  {key}  {folder or ''}" for key, folder in found)
        raise InvalidInput(
            f"Several projects are called {name!r}. Give a key or a folder:{choices}"
        )


def _keys_of_folder(project: str) -> tuple[str, ...]:
    if not (project.startswith((".", "~")) or "/" in project or "\\" in project):
        return ()
    try:
        return (projects.identify(str(expanded(project).resolve())).key,)
    except (OSError, ValueError, RuntimeError):
        return ()
