"""Narrows a search or a list. Filters apply before results are cut to the best few."""

from dataclasses import dataclass
from pathlib import Path

from crystal_mcp import projects, times
from crystal_mcp.errors import InvalidInput
from crystal_mcp.sources import known_name
from crystal_mcp.sources.values import well_formed

KINDS = ("conversation", "note")

# Either path may be the longer: agents record some as absolute and some as relative.
SAME_FILE = r"""(substr('/' || replace(path, '\', '/'), -length(:file) - 1) = '/' || :file
    OR substr(:file, -length(path) - 1) = '/' || path)"""
_CONDITIONS = {
    "project": """(c.project_name = :project COLLATE NOCASE OR c.cwd = :project
        OR c.project_key IN (:project, :project_key))""",
    "source": "c.source = :source",
    "since": "c.last_at >= :since",
    "until": "c.first_at <= :until",
    "kind": ":kind = 'conversation'",
    "tag": "false",
    "file": f"""c.id IN (SELECT conversation_id FROM touched_files
        JOIN sessions ON sessions.id = document_id WHERE {SAME_FILE})""",
}


@dataclass(frozen=True)
class Filters:
    project: str | None = None
    project_key: str | None = None
    source: str | None = None
    kind: str | None = None
    since: int | None = None
    until: int | None = None
    tag: str | None = None
    file: str | None = None

    @classmethod
    def typed(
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
        if kind and kind not in KINDS:
            raise InvalidInput(f"There is no kind {kind!r}. Use one of: {', '.join(KINDS)}.")
        filters = cls(
            well_formed(project) if project else None,
            _key_of_folder(project) if project else None,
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
        """An SQL condition on the sessions row `c`. Its parameters are this object's fields."""
        return " AND ".join(
            ["true", *(sql for name, sql in _CONDITIONS.items() if getattr(self, name) is not None)]
        )


def _key_of_folder(project: str) -> str | None:
    if not (project.startswith((".", "~")) or "/" in project or "\\" in project):
        return None
    try:
        return projects.identify(str(Path(project).expanduser().resolve())).key
    except (OSError, ValueError, RuntimeError):
        return None
