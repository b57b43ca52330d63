"""The shapes of notes and relations."""

from dataclasses import dataclass, field
from typing import Literal

from msgspec import json

from crystal_mcp.models import OutcomeType

Scope = Literal["project", "global"]
SourceType = Literal["imported-conversation", "agent-writeback", "manual-note", "extracted-fix"]
RelationType = Literal[
    "CAUSED_BY",
    "LEADS_TO",
    "RESOLVED_BY",
    "SIMILAR_TO",
    "CONTRADICTS",
    "DEPENDS_ON",
    "EXTENDS",
    "REFERENCES",
]


@dataclass(frozen=True)
class Snippet:
    code: str
    language: str = ""
    description: str = ""


@dataclass(frozen=True)
class Evidence:
    """A message that a note rests on."""

    conversation_id: str
    position: int
    quote: str


@dataclass(frozen=True, kw_only=True)
class Content:
    """All of a note that has revisions."""

    title: str = ""
    summary: str = ""
    outcome_type: OutcomeType | None = None
    root_cause: str | None = None
    resolution: str | None = None
    key_conclusions: list[str] = field(default_factory=list)
    decisions: list[str] = field(default_factory=list)
    pitfalls: list[str] = field(default_factory=list)
    reusable_patterns: list[str] = field(default_factory=list)
    code_snippets: list[Snippet] = field(default_factory=list)
    error_signatures: list[str] = field(default_factory=list)
    files_touched: list[str] = field(default_factory=list)
    tags: list[str] = field(default_factory=list)
    evidence: list[Evidence] = field(default_factory=list)


@dataclass(frozen=True, kw_only=True)
class Origin:
    """Where and when a note's knowledge comes from."""

    source_type: SourceType
    at: int
    source_agent: str = "unknown"
    scope: Scope = "project"
    project_key: str | None = None
    project_name: str | None = None
    cwd: str | None = None
    branch: str | None = None
    task_kind: str | None = None
    conversation_uid: str | None = None


@dataclass(frozen=True, kw_only=True)
class Note(Content):
    id: int
    uuid: str
    conversation_id: str | None
    raw_llm_response: str
    """The content again, as one JSON string."""
    is_edited: bool
    embedding_status: Literal["pending", "done"]
    project_key: str | None
    project_name: str | None
    project_dir: str | None
    branch: str | None
    scope: Scope
    source_type: SourceType
    source_agent: str
    task_kind: str | None
    tags_csv: str
    date: str
    """When it was learnt, which for a summary is before it was written."""
    created_at: str
    updated_at: str
    revision: int
    retired: bool
    superseded_by: int | None
    author: str | None
    """The team members who wrote it, its owner first. Null if it is the user's alone."""


@dataclass(frozen=True)
class Revision:
    number: int
    reason: str
    created_at: str
    content: Content


@dataclass(frozen=True)
class Embedded:
    noteId: int
    chunks: int


@dataclass(frozen=True)
class Tag:
    id: int
    name: str
    count: int


@dataclass(frozen=True)
class Relation:
    id: int
    source_note_id: int
    target_note_id: int
    relation_type: RelationType
    confidence: float
    description: str | None
    created_by: Literal["llm", "manual", "vectors"]
    created_at: str
    source_title: str
    target_title: str


def searched_parts(content: Content) -> list[str]:
    """The first part says what the note is about, so its vector stands for the note."""
    parts = [
        f"{content.title}\n{content.summary}",
        content.root_cause,
        content.resolution,
        *content.key_conclusions,
        *content.decisions,
        *content.pitfalls,
        *content.reusable_patterns,
        *content.error_signatures,
        " ".join(content.tags + content.files_touched),
        *(f"{snippet.description}\n{snippet.code}" for snippet in content.code_snippets),
    ]
    return [part.strip() for part in parts if part and part.strip()]


decode = json.Decoder(Content).decode
