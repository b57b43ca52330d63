"""What a conversation came to, and the ways in which work is picked up again."""

from dataclasses import dataclass
from typing import Literal

View = Literal["all", "prose", "outline"]
OpenKind = Literal["interrupted", "failing", "todo", "remaining", "question"]


@dataclass(frozen=True)
class Quote:
    text: str
    position: int
    """The `sort_order` of its message."""
    outside_text: bool
    """It follows a web page or an issue, and may repeat it."""


@dataclass(frozen=True)
class OpenItem(Quote):
    kind: OpenKind
    """A request that got no final reply, a check whose last run failed, an unticked item of the
    agent's list, what the agent said remains, or what it asked."""


@dataclass(frozen=True)
class Commit:
    hash: str
    subject: str
    outside_text: bool


@dataclass(frozen=True)
class Digest:
    request: Quote | None
    outcome: Quote | None
    left_open: list[OpenItem]
    files: list[str]
    """The first of those that it edited, from its folder."""
    file_count: int
    commits: list[Commit]
    """The latest, in the order in which they were made."""
    pull_requests: list[str]


@dataclass(frozen=True)
class Work:
    id: str
    title: str
    source: str
    project_name: str | None
    branch: str | None
    first_message_at: str | None
    last_message_at: str | None
    digest: Digest


@dataclass(frozen=True)
class Handoff:
    conversation_id: str
    title: str
    folder: str | None
    branch: str | None
    text: str
    """The first prompt for the next agent."""


@dataclass(frozen=True)
class Told:
    """One thing that the hook added to a session's context."""

    at: str | None
    moment: str | None
    """What the hook was called for, such as start, compaction, prompt or failure."""
    kind: str
    """note, lesson, conversation, rule or command."""
    text: str
    """As its source reads now."""
    note_id: int | None = None
    conversation_id: str | None = None
    position: int | None = None
