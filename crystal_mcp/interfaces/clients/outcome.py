"""What setup did or would do, for people and scripts. It holds none of the files' content."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Literal

from crystal_mcp.interfaces.clients.files import Change
from crystal_mcp.interfaces.clients.plan import Part, Step
from crystal_mcp.models import Import

Action = Literal["create", "update", "delete"]


@dataclass(frozen=True)
class FileChange:
    path: str
    action: Action
    steps: tuple[str, ...]


@dataclass(frozen=True)
class Place:
    path: str
    clients: list[str]
    parts: list[Part]
    changes: list[FileChange]
    kept: list[str]
    refusal: str | None


@dataclass
class Outcome:
    places: list[Place]
    settings: dict[str, str]
    dry_run: bool
    remove: bool
    imported: Import | None = None
    next_steps: list[str] = field(default_factory=list)


def summarized(steps: Sequence[Step]) -> list[Place]:
    return [
        Place(
            str(step.path),
            step.clients,
            step.parts,
            [FileChange(str(one.path), _action(one), one.steps) for one in step.changes],
            list(map(str, step.kept)),
            step.refusal,
        )
        for step in steps
    ]


def _action(change: Change) -> Action:
    return "create" if change.before is None else "delete" if change.after is None else "update"
