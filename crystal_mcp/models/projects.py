"""Projects as they are listed."""

from dataclasses import dataclass

from crystal_mcp.models.sync import Audience


@dataclass(frozen=True)
class ProjectKey:
    """One remote or folder under which a project has been recorded."""

    key: str
    remote: str | None
    folders: list[str]
    conversations: int
    notes: int
    audience: Audience
    """Who gets what was recorded under this key."""


@dataclass(frozen=True)
class ProjectSummary:
    id: str
    """The key under which it was first seen."""
    name: str
    """No other project has it: namesakes get a part of their remote or folder, as `api@acme`."""
    conversations: int
    notes: int
    last_active: str | None
    keys: list[ProjectKey]
    """The most recently active first."""


@dataclass(frozen=True)
class MergeSuggestion:
    project: str
    project_id: str
    into: str
    into_id: str
    reasons: list[str]
