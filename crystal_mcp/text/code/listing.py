"""Finds where the text that an edit wrote stands in a file now, if it still does."""

import re
from bisect import bisect_right
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from difflib import SequenceMatcher
from itertools import accumulate

from crystal_mcp.text.code.diffs import Hunk

NEIGHBOURS = 5
"""On each side of a line, how many others show whether an edit wrote it or a line like it."""
CLOSE_SIZE, GOOD_FIT = 60, 0.5
LONGEST_RUN = 15
MOST_REPEATS = 40
"""A line that a file has more often, such as a lone bracket, is not compared with each twin."""
SHORTEST_PIECE = 8
"""Of a line that is looked for inside others, in characters."""

# What formatters add, drop and exchange.
_LAYOUT = re.compile(r"""[\s"'`,;\\\ufeff]+""")


def bare(line: str) -> str:
    return _LAYOUT.sub("", line)


def bare_lines(text: str) -> list[str]:
    return [line for line in map(bare, text.split("\n")) if line]


@dataclass(frozen=True)
class Placement:
    """How sure it is that an edit wrote some line of the file."""

    size: int
    """The characters in the unbroken run of lines round it that the edit and the file share."""
    fit: float
    """The share of the edit's text round that line which the file has there."""
    is_added: bool
    """Otherwise the edit found it there, and changed something beside it or its layout."""
    has_better_place: bool
    """The file has the same line elsewhere, with more of the edit's text round it."""

    @property
    def is_close(self) -> bool:
        """Enough to tell moved code from a chance likeness."""
        return self.size >= CLOSE_SIZE and self.fit >= GOOD_FIT


class Listing:
    """A file's lines that say something. An index counts those, and a number counts all from 1."""

    def __init__(self, text: str) -> None:
        self.written = text.removesuffix("\n").split("\n")
        numbered = [(n, bare(line)) for n, line in enumerate(self.written, 1)]
        self.numbers = [number for number, line in numbered if line]
        self.lines = [line for _, line in numbered if line]
        self.places: dict[str, list[int]] = {}
        for index, line in enumerate(self.lines):
            self.places.setdefault(line, []).append(index)
        self._joined = "".join(self.lines)
        self._starts = [0, *accumulate(map(len, self.lines))]

    def indexes(self, first: int, last: int) -> range:
        """Of the lines between two numbers. Blank lines alone go with the line above them."""
        start, stop = bisect_right(self.numbers, first - 1), bisect_right(self.numbers, last)
        start = start if start < stop else max(start - 1, 0)
        return range(start, min(max(stop, start + 1), len(self.lines)))

    def text_of(self, index: int) -> str:
        return self.written[self.numbers[index] - 1]

    def around(self, index: int) -> range:
        return _around(index, NEIGHBOURS, len(self.lines))

    def place(self, hunk: Hunk, wanted: Sequence[int]) -> dict[int, Placement]:
        """Those of the `wanted` lines that the hunk has."""
        after = bare_lines(hunk.after)
        joined, targets = "".join(after), {self.lines[index] for index in wanted}
        together = "\n".join(targets)
        has_any = any(line in joined for line in targets) or any(
            len(piece) >= SHORTEST_PIECE and piece in together for piece in after
        )
        if not has_any:
            return {}
        asked = set(wanted)
        lines, added = self._as_laid_out(after, _added(bare_lines(hunk.before), after))
        placed: dict[int, Placement] = {}
        for own, line in enumerate(lines):
            places = self.places.get(line, [])
            ours = [index for index in places if index in asked]
            if not ours:
                continue
            rivals = ours if len(places) > MOST_REPEATS else places
            likeness = {index: self._likeness(lines, own, index) for index in rivals}
            best = max(likeness.values())
            for index in ours:
                size, fit = likeness[index]
                new = Placement(min(size, len(joined)), fit, own in added, (size, fit) < best)
                placed[index] = max(placed.get(index, new), new, key=_strength)
        return placed

    def _likeness(self, lines: list[str], own: int, index: int) -> tuple[int, float]:
        """A size and a fit, if the edit's line at `own` is taken to be the file's at `index`."""
        size = len(lines[own])
        for step in (-1, 1):
            for distance in range(step, step * LONGEST_RUN, step):
                ours, theirs = own + distance, index + distance
                is_inside = 0 <= ours < len(lines) and 0 <= theirs < len(self.lines)
                if not is_inside or lines[ours] != self.lines[theirs]:
                    break
                size += len(lines[ours])
        # Twice as far in the file, since later edits put lines in between.
        nearby = {self.lines[n] for n in _around(index, 2 * NEIGHBOURS, len(self.lines))}
        near = [lines[n] for n in _around(own, NEIGHBOURS, len(lines))]
        return size, sum(len(line) for line in near if line in nearby) / sum(map(len, near))

    def _as_laid_out(self, after: list[str], added: set[int]) -> tuple[list[str], set[int]]:
        """With the file's own line breaks: a formatter wraps and joins, and an edit may be a part
        of a line.
        """
        lines: list[str] = []
        still_added: set[int] = set()
        last_covered = None
        for own, line in enumerate(after):
            covered = [] if line in self.places else list(self._covered_by(line))
            if not covered:
                lines.append(line)
            lines += [self.lines[index] for index in covered if index != last_covered]
            if own in added:
                still_added.update(range(len(lines) - max(len(covered), 1), len(lines)))
            last_covered = covered[-1] if covered else None
        return lines, still_added

    def _covered_by(self, piece: str) -> Iterator[int]:
        start = self._joined.find(piece) if len(piece) >= SHORTEST_PIECE else -1
        if start >= 0 and self._joined.find(piece, start + 1) < 0:
            first = bisect_right(self._starts, start) - 1
            yield from range(first, bisect_right(self._starts, start + len(piece) - 1))


def _around(index: int, reach: int, length: int) -> range:
    return range(max(index - reach, 0), min(index + reach + 1, length))


def _strength(placed: Placement) -> tuple[int, float, bool]:
    return placed.size, placed.fit, placed.is_added


def _added(before: list[str], after: list[str]) -> set[int]:
    if "".join(before) == "".join(after):
        return set()
    blocks = SequenceMatcher(None, before, after).get_matching_blocks()
    kept = {start + n for _, start, length in blocks for n in range(length)}
    return set(range(len(after))) - kept
