"""What an agent gives and gets when it recalls or writes back."""

from dataclasses import dataclass, field
from typing import Any, Literal

from msgspec import to_builtins

from crystal_mcp.models import OutcomeType
from crystal_mcp.models.notes import Evidence, NoteText, Snippet

TaskKind = Literal[
    "debug", "implement", "refactor", "migration", "config", "investigate", "optimization"
]
Decision = Literal["created", "merged", "skipped"]
RecallMode = Literal["task", "debug"]
Speaker = Literal["user", "plan", "agent", "summary"]
"""A `plan` is one that the user approved, and a `summary` one that compaction wrote."""
State = Literal["present", "changed", "gone", "unknown"]
WriteMode = Literal["auto", "manual"]


@dataclass(frozen=True)
class AgentTask:
    goal: str
    task_kind: TaskKind | None = None
    project_key: str | None = None
    project_dir: str | None = None
    cwd: str | None = None
    branch: str | None = None
    files_touched: list[str] = field(default_factory=list)
    error_signatures: list[str] = field(default_factory=list)
    source_agent: str | None = None


@dataclass(frozen=True)
class RecallTask(AgentTask):
    related_files: list[str] = field(default_factory=list)


@dataclass(frozen=True)
class RecallOptions:
    project_limit: int = 5
    global_limit: int = 3
    conversation_limit: int = 3
    include_relations: bool = True
    max_tokens: int = 1300


@dataclass(frozen=True)
class Memory(NoteText):
    # A note's fields, of which an agent must give these two. The title defaults to the goal.
    summary: str = field()
    outcome_type: OutcomeType = field()
    title: str | None = field(default=None, kw_only=True)  # type: ignore[assignment]


@dataclass(frozen=True)
class Validity:
    state: State
    detail: str
    """One sentence on what was checked."""


@dataclass(frozen=True)
class Superseded:
    note_id: int
    title: str


@dataclass(frozen=True)
class Item:
    note_id: int
    title: str
    summary: str
    outcome_type: OutcomeType | None
    root_cause: str | None
    resolution: str | None
    decisions: list[str]
    pitfalls: list[str]
    reusable_patterns: list[str]
    code_snippets: list[Snippet]
    files_touched: list[str]
    related_note_ids: list[int]
    supersedes: list[Superseded]
    score: float
    why_relevant: str
    date: str
    origin: str
    project_name: str | None
    evidence: list[Evidence]
    validity: Validity
    author: str | None = None
    outside_text: bool = False


@dataclass(frozen=True)
class Lesson:
    """A statement from a past conversation, word for word."""

    text: str
    by: Speaker
    date: str
    conversation_id: str
    position: int
    outside_text: bool = False
    """It was said after reading a page, an issue or the like, and may only repeat that."""
    outdated: bool = False
    """A later lesson, which is listed before it, seems to reverse it."""
    in_checkout: bool = False
    """It mentions files or identifiers, and the checkout still has them all."""
    missing: list[str] = field(default_factory=list)
    """Those that the checkout does not have."""


@dataclass(frozen=True)
class Precedent:
    """A conversation that came before the task."""

    conversation_id: str
    title: str
    date: str
    position: int
    why_relevant: str | None
    """Null if it is only about the same subject."""
    snippet: str | None = None
    """The task's error, as it was printed there."""
    outcome: str | None = None
    """What the first of them came to, unless a lesson tells it or it follows outside text."""


@dataclass(frozen=True, kw_only=True)
class Recall:
    lessons: list[Lesson]
    project_memories: list[Item]
    global_memories: list[Item]
    other_project_memories: list[Item]
    """In debug mode only: notes on this very error, from other projects."""
    conversations: list[Precedent]
    mode: RecallMode
    project_key: str | None
    reason: Literal["ok", "no-matches", "no-project-key"]
    warnings: list[str]


@dataclass(frozen=True)
class Receipt:
    mode: WriteMode
    decision: Decision
    note_id: int | None
    merged_into_note_id: int | None
    reason: str
    warnings: list[str]
    advice: str | None = None
    """What a skipped memory needs in order to be kept."""


def compact(answer: object) -> Any:
    """A recall, or a part of one, as an agent gets it: without the fields that say nothing."""
    return _without_blanks(to_builtins(answer))


def _without_blanks(value: Any) -> Any:
    if isinstance(value, list | tuple):
        return [_without_blanks(inner) for inner in value]
    if isinstance(value, dict):
        return {
            name: _without_blanks(inner)
            for name, inner in value.items()
            if inner or type(inner) is int  # position 0 is a place
        }
    return value
