"""The choices and results of syncing."""

from dataclasses import dataclass
from typing import Literal

from crystal_mcp.errors import CrystalError

Audience = Literal["nobody", "private", "team"]
"""From the narrowest to the widest."""

GLOBAL = "global"
"""Stands for a project in the choice about the notes that apply everywhere."""


class SyncError(CrystalError):
    """The shared database cannot be reached or used."""


@dataclass(frozen=True)
class Choice:
    """Who gets a project."""

    key: str
    name: str
    audience: Audience
    conversations: bool = False


@dataclass(frozen=True)
class SyncStatus:
    address: str
    """The role and the database, without the password."""
    projects: list[Choice]
    waiting: int
    """Changes that are yet to be sent."""
    rejected: int
    """Rows from the server that were not valid, and were left out."""
    exchanged_at: str | None
    """When something was last sent or received."""
    problem: str | None


@dataclass(frozen=True)
class Exchanged:
    sent: int
    received: int


@dataclass(frozen=True)
class Outgoing:
    """One thing that a sync would send."""

    kind: str
    title: str
    project: str | None = None
    audience: Audience | None = None
