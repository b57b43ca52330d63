"""The shapes of rules, and of the wishes that are proposed as rules."""

from dataclasses import dataclass

from crystal_mcp.models.notes import Scope


@dataclass(frozen=True)
class Rule:
    id: int
    """That of its note."""
    text: str
    scope: Scope
    date: str
    author: str | None
    """The team members who wrote it. Null if it is the user's alone."""


@dataclass(frozen=True)
class Citation:
    conversation_id: str
    position: int
    date: str | None
    quote: str


@dataclass(frozen=True)
class Proposal:
    id: str
    text: str
    """The user's plainest wording of it."""
    conversations: int
    citations: list[Citation]
    """One for each conversation, up to a limit. The first is where `text` was said."""


@dataclass(frozen=True)
class Rulebook:
    project_name: str | None
    """Null for the rules of every project."""
    rules: list[Rule]
    proposals: list[Proposal]
    """The best first."""


@dataclass(frozen=True)
class Adopted:
    text: str
    rule: Rule | None
    """Null if it went into a file."""
    file: str | None
    is_new: bool
    """False if it was there already."""
