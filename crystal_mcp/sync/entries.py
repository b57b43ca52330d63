"""A row of the shared log, and how notes are named there."""

from typing import Annotated, NamedTuple
from urllib.parse import quote, unquote

from msgspec import Meta

from crystal_mcp.redact import redact

LONGEST_LABEL = 1000

Time = Annotated[int, Meta(ge=0, lt=253_402_214_400_000)]
Clock = Annotated[int, Meta(ge=1, lt=1 << 53)]


class Entry(NamedTuple):
    kind: str
    owner: str
    subject: str
    part: str = ""
    project: str = ""
    target_owner: str | None = None
    target: str | None = None
    target_project: str | None = None
    body: str = ""
    evidence: str | None = None


class Arrival(NamedTuple):
    position: int
    author: str
    entry: Entry


def local_uuid(owner: str, subject: str, me: str) -> str:
    """Two members can make the same fix card, so a teammate's uuid carries their name here."""
    if not (0 < len(subject) <= 64 and subject.replace("-", "").isalnum()):
        raise ValueError("not the id of a note")
    return subject if owner == me else f"{subject}@{quote(owner, safe='')}"


def shared_name(uuid: str, me: str) -> tuple[str, str]:
    """The owner and the subject."""
    subject, _, owner = uuid.partition("@")
    return unquote(owner) or me, subject


def label(text: str | None) -> str | None:
    """A short text beside a note or a message, made as safe as they are."""
    return text and redact(text).replace("\0", "")[:LONGEST_LABEL]
