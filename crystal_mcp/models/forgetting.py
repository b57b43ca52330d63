"""What a request to forget would erase, and what it cannot reach."""

from dataclasses import dataclass, field


@dataclass(frozen=True)
class Leak:
    """A string to replace wherever it stands. The string itself is in no result."""

    needles: list[str]
    messages: int
    conversations: int
    notes: int
    labels: int
    """Titles, paths, branches, errors and the like."""
    files: list[str]
    """Transcripts, exports and settings that have it. They are not crystal's to change."""


@dataclass(frozen=True)
class Copy:
    """A backup that holds some of what is forgotten."""

    path: str
    automatic: bool
    """Crystal made it unasked, and no repair may need it."""
    readable: bool = True
    """If not, it only may hold it."""


@dataclass(frozen=True)
class Echo:
    """A call to crystal or its result, in a conversation that stays, which repeats a note."""

    conversation_id: str
    title: str
    position: int
    erased: list[str]
    """The note's own text in it. The rest of the message stays."""


@dataclass(frozen=True)
class Forgotten:
    scrubbed: bool
    """Whether it is out of the files already. If not, the server is seeing to that."""


@dataclass(frozen=True)
class ForgetPlan:
    conversations: list[str]
    notes: list[int]
    titles: list[str]
    """A few of them, to show before asking."""
    straddling: list[str] = field(default_factory=list)
    """Conversations that are only partly within the dates. They stay whole."""
    lengths: dict[str, int] = field(default_factory=dict)
    """Of the conversations chosen by date, which must not have grown when they are erased."""
    project: str | None = None
    named_notes: list[int] = field(default_factory=list)
    """Those asked for by id. They are never extracted again, as the others may be."""
    continuing: list[str] = field(default_factory=list)
    """Conversations that were not asked for by id. What they gain later is imported."""
    rewritten_notes: list[int] = field(default_factory=list)
    """They stay for other conversations or a person's edits, less what the erased ones gave."""
    echoes: int = 0
    """How many messages lose the text of the notes."""
    shown_echoes: list[Echo] = field(default_factory=list)
    """The latest of them."""
    leak: Leak | None = None
    backups: list[Copy] = field(default_factory=list)
