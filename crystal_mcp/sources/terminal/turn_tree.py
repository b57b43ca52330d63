"""Follows the branches of a session whose lines each name the one before, as Claude Code's do.

A rewind starts a branch, and so does a second window on the same session. The live branch is the
one that the latest prompt continues. A line whose parent is unknown joins it: nothing is hidden
on a guess.
"""

from collections.abc import Sequence

from msgspec import Struct, field

from crystal_mcp.sources.base import Excerpt, Message

ROOT = -1
MOST_LEAVES = 200
# A prompt with no parent is a rewind to the very start, or a chain that the client broke. Someone
# who is further in than this starts a new session instead of rewinding.
MOST_TURNS_REWOUND_TO_START = 10


class _Turn(Struct, array_like=True):
    parent: int
    is_live: bool = True
    runs: list[tuple[str, str]] = field(default_factory=list)
    """The first and last id of each unbroken run of its messages. Two windows may interleave."""


class TurnTree(Struct, omit_defaults=True):
    """Turns are known by their index. It keeps no more than a few ids for each."""

    turns: list[_Turn] = field(default_factory=list)
    prompts: dict[str, int] = field(default_factory=dict)
    """The turn that each prompt opens."""
    forks: dict[str, int] = field(default_factory=dict)
    """For the parent of each user line, the turn that it ends."""
    leaves: dict[str, int] = field(default_factory=dict)
    """The turn of each recent line that has no child yet."""
    starts_at_root: bool = False
    is_chained: bool = False
    current: int = ROOT
    """The turn of the line that is being read."""
    last_written: int = ROOT
    changed: set[int] = field(default_factory=set)

    @property
    def tip(self) -> int:
        return len(self.turns) - 1

    def enter(self, parent: str | None) -> None:
        """Begin a line."""
        turn = self.leaves.pop(short(parent), self.tip) if parent else self.tip
        self.current = self.tip if turn == ROOT or self.turns[turn].is_live else turn
        self.is_chained |= bool(parent)

    def leave(self, uuid: str | None, messages: Sequence[Message]) -> None:
        """End a line, which made these messages."""
        if uuid:
            self.leaves[short(uuid)] = self.current
            if len(self.leaves) > MOST_LEAVES:
                del self.leaves[next(iter(self.leaves))]
        if messages and self.current != ROOT:
            turn = self.turns[self.current]
            first = turn.runs.pop()[0] if self.last_written == self.current else messages[0].id
            turn.runs.append((first, messages[-1].id))
            self.last_written = self.current
            if not turn.is_live:
                self.changed.add(self.current)

    def has_prompt(self, id: str) -> bool:
        return short(id) in self.prompts

    def note_fork(self, parent: str | None) -> None:
        if parent:
            self.forks.setdefault(short(parent), self.current)

    def open_turn(self, id: str, parent: str | None) -> None:
        if parent:
            previous = self.forks[short(parent)]
        elif not self.turns:
            previous, self.starts_at_root = ROOT, True
        else:
            previous = ROOT if self._may_rewind_to_start() else self.tip
        self._open(id, previous)

    def open_entry(self, id: str, parent: str | None) -> None:
        """For tools that can go back to any line, so that each counts as a turn. None is a root."""
        self._open(id, ROOT if parent is None else self.prompts.get(short(parent), self.tip))

    def report(self, excerpt: Excerpt) -> None:
        """Tell of the turns that left or rejoined the live branch since the last report."""
        for index in sorted(self.changed):
            turn = self.turns[index]
            (excerpt.restored if turn.is_live else excerpt.abandoned).extend(turn.runs)
        self.changed.clear()

    def _open(self, id: str, previous: int) -> None:
        if previous != self.tip:
            self._make_live(previous)
        self.turns.append(_Turn(previous))
        self.current = self.prompts[short(id)] = self.tip

    def _may_rewind_to_start(self) -> bool:
        is_short = len(self.turns) <= MOST_TURNS_REWOUND_TO_START
        return self.starts_at_root and self.is_chained and is_short

    def _make_live(self, last: int) -> None:
        """Walk up from both ends to where they meet. A parent has a lower index than its child."""
        old, new = self.tip, last
        while old != new:
            index = max(old, new)
            turn = self.turns[index]
            turn.is_live = index == new
            self.changed.add(index)
            old, new = (old, turn.parent) if turn.is_live else (turn.parent, new)


def short(uuid: str) -> str:
    """The end of a uuid is enough within one session, and keeps the cursor small."""
    return uuid[-12:] if len(uuid) == 36 else uuid
