"""What a check of `crystal doctor` reports."""

from dataclasses import dataclass
from typing import Literal

State = Literal["ok", "off", "warning", "fault"]


@dataclass(frozen=True)
class Finding:
    subject: str
    state: State
    """A fault is something that was set up and does not work."""
    detail: str
    remedy: str | None = None
