"""What a hook was called for. It stands alone so that a hook need load nothing else."""

from dataclasses import dataclass
from typing import Literal


@dataclass(frozen=True)
class Moment:
    kind: Literal["start", "prompt", "failure"]
    session: str
    cwd: str | None
    text: str = ""
    """The prompt, or what the failed command printed."""
    compacted: bool = False
