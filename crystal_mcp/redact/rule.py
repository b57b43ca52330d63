"""What a rule is, and how it tells a secret from a lookalike."""

import math
import re
from collections import Counter
from collections.abc import Iterator
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple

import msgspec
import re2

VENDORED_RULES = Path(__file__).with_name("rules.json")
NAME_LENGTH = 80

WORD = re.compile(rb"[A-Z]?[a-z]+|[A-Z]+(?![a-z])|[0-9]+")
UNPRONOUNCEABLE = re.compile(rb"(?i)^[^aeiouy]+$|[^aeiouy]{5}|q[^ul]|j[^aeiousw]|^.{21}")
IDENTIFIER = re.compile(rb"[a-z]{1,12}(?:_[a-z]{1,12}|\.[A-Za-z]{1,24})+")


class Secret(NamedTuple):
    start: int
    end: int
    rule_id: str


class RedactionRule(msgspec.Struct, frozen=True, omit_defaults=True):
    """One kind of secret. Patterns are in RE2 syntax, which matches in linear time."""

    id: str
    regex: str
    keywords: tuple[str, ...]
    """In lower case. The regex runs only within `reach` bytes of one of them."""
    reach: int = 200
    group: int | None = None
    """The group that holds the secret; by default the first that matched, or the whole match."""
    min_entropy: float = 0
    allow_words: bool = False
    """Leave a value that reads as words, such as an identifier or a path."""
    allow: tuple[str, ...] = ()
    """Leave a value that matches any of these."""
    allow_after: tuple[str, ...] = ()
    """Leave a value if the text just before it matches any of these."""
    require: tuple[str, ...] = ()
    """Leave a value unless it matches all of these."""

    def find(self, data: bytes, start: int, end: int) -> Iterator[tuple[int, int]]:
        """Yield the span of each secret in `data[start:end]`."""
        regex = compiled(self.regex)
        while match := regex.search(data, start, end):
            group = self.group
            if group is None:
                group = next((n for n in range(1, regex.groups + 1) if match.start(n) >= 0), 0)
            # Resume where the value ends: the delimiter after it may introduce the next one.
            first, start = match.span(group)
            if self._is_secret(data[first:start], data[max(first - NAME_LENGTH, 0) : first]):
                yield first, start

    def _is_secret(self, value: bytes, before: bytes) -> bool:
        return not (
            any(compiled(pattern).search(value) for pattern in self.allow)
            or any(compiled(pattern).search(before) for pattern in self.allow_after)
            or not all(compiled(pattern).search(value) for pattern in self.require)
            or (self.min_entropy and entropy(value) < self.min_entropy)
            or (self.allow_words and reads_as_words(value))
        )


def vendored_rules() -> list[RedactionRule]:
    return msgspec.json.decode(VENDORED_RULES.read_bytes(), type=list[RedactionRule])


@cache
def compiled(pattern: str) -> Any:
    options = re2.Options()
    options.log_errors = False
    return re2.compile(pattern.encode(), options)


def entropy(value: bytes) -> float:
    """Shannon entropy in bits per byte."""
    shares = [count / len(value) for count in Counter(value).values()]
    return -sum(share * math.log2(share) for share in shares)


def reads_as_words(value: bytes) -> bool:
    """Stands in for Betterleaks' `tokenRatio`, which needs a language model's vocabulary."""
    if IDENTIFIER.fullmatch(value):
        return True
    pieces = WORD.findall(value)
    numbers = sum(piece.isdigit() for piece in pieces)
    letters = sum(len(piece) for piece in pieces if piece.isalpha())
    in_words = sum(len(p) for p in pieces if len(p) > 2 and not UNPRONOUNCEABLE.search(p))
    # Random text switches between digits, capitals and small letters every other character.
    return numbers < 2 and len(value) >= 3.3 * len(pieces) and in_words >= 0.65 * letters > 0
