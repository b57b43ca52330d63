"""Finds a string again without keeping it.

A *spelling* is one way in which the string may be written, and a *needle* is what is stored of a
spelling: its length, a 16-bit sum of its bytes, and a salted hash. The sum picks the few places
in a text that are worth hashing. The case of ASCII letters is ignored.

A string may also be broken up by a diff's signs, line numbers, wrapping or escapes. So each text
is searched as it stands, and again as its *skeleton*: only its letters and digits.
"""

import html
import json
import os
import re
import unicodedata
from base64 import b64encode
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import cache, partial
from hashlib import sha256, shake_128
from typing import Any, NamedTuple, Self
from urllib.parse import quote, quote_plus

SHORTEST = 6
LONGEST = 20_000
BYTES_AT_ONCE = 1 << 17
MOST_KEY_LINES = 100
SHORTEST_SKELETON = 8
UNMISTAKABLE_SKELETON = 20
"""A shorter one counts only across a line break or an escape: `therapist` is not `the rapist`."""

_WRITTEN = re.compile(r"([0-9]{1,7}):([0-9a-f]{4}):([0-9a-f]{32}):([0-9a-f]{32})")
# A zero byte stays, since it separates texts that are searched together.
_PUNCTUATION = bytes(code for code in range(1, 128) if not chr(code).isalnum())
# White space and punctuation that are written with letters, or outside ASCII.
# Each pattern starts with one fixed byte, which makes it quicker than `bytes.replace`.
_REPLACEMENTS = (
    (re.compile(rb"\\n"), b" \n"),
    (re.compile(rb"\\[rt]"), b" " * 2),
    (re.compile(rb"\\u00(?:[0-2][0-9a-fA-F]|[357][b-fB-F]|3[aA]|[46]0)"), b" " * 6),
    (re.compile("→|│|┃".encode()), b" " * 3),
    (re.compile("\N{NO-BREAK SPACE}".encode()), b" " * 2),
)
# What `cat -n`, `grep -n`, `bat` and the agents' own tools put before a line.
_LINE_NUMBER = re.compile(
    rb"\n[ \t+>-]{0,20}+"
    rb"(?:L?\d{1,7}(?=[ \t:|).\\-])"  # a number,
    rb"|[\w./@-]{1,200}+:(?:\d{1,7}:)?"  # a file with or without one,
    rb"|[\w./@-]{1,200}?-\d{1,7}-)"  # or those of a line around the match
)
_KEY_LINE = re.compile(r"(?=.*\d)(?=.*[A-Za-z])[A-Za-z0-9+/]{40,}={0,2}")

Span = tuple[int, int]


class Needle(NamedTuple):
    length: int
    total: int
    salt: bytes
    digest: bytes

    @classmethod
    def of(cls, spelling: bytes) -> Self:
        salt = os.urandom(16)
        return cls(len(spelling), int(_running_sums(spelling)[-1]), salt, _hash(salt, spelling))

    @classmethod
    def parse(cls, written: str) -> Self:
        parts = _WRITTEN.fullmatch(written)
        if not parts or int(parts[1]) < SHORTEST:
            raise ValueError("not a needle")
        return cls(int(parts[1]), int(parts[2], 16), *map(bytes.fromhex, parts.groups()[2:]))

    def __str__(self) -> str:
        return f"{self.length}:{self.total:04x}:{self.salt.hex()}:{self.digest.hex()}"


def spellings(text: str) -> list[bytes]:
    """How a string may stand in a transcript, a tool's output, a title or a tag."""
    lines = text.replace("\r\n", "\n")
    verbatim = {text, lines, lines.replace("\n", "\r\n")}
    plain = verbatim | {" ".join(text.split()), text.lower(), text.upper()}
    plain |= {unicodedata.normalize(form, text) for form in ("NFC", "NFD")}
    once = _escaped({text, lines})
    others = {quote(text), quote(text, safe=""), quote_plus(text), html.escape(text)}
    others |= _escaped(once) | {form.replace("/", "\\/") for form in once}
    # A line of a key is a secret by itself, whatever a log or a diff puts between the lines.
    key_lines = [line for line in lines.split() if _KEY_LINE.fullmatch(line)][:MOST_KEY_LINES]
    encoded = {form for each in verbatim for form in _in_base64(each.encode())}

    breakable = {form.encode() for form in plain | once} | encoded
    skeletons = {_unescaped(form).translate(None, _PUNCTUATION) for form in breakable}
    every = breakable | {form.encode() for form in (*others, *key_lines)}
    every |= {form.replace(b"+", b"-").replace(b"/", b"_") for form in encoded}
    every |= {form for form in skeletons if len(form) >= SHORTEST_SKELETON}
    return sorted({form.lower() for form in every if len(form) >= SHORTEST})


def find(data: bytes, needles: Sequence[Needle]) -> Iterator[Span]:
    """Where the needles' strings stand, whole or broken up. The spans may overlap."""
    if needles:
        yield from _find_hashed(data, needles)
        yield from _broken_up(data, partial(_find_hashed, needles=needles))


def find_known(data: bytes, known: Sequence[bytes]) -> Iterator[Span]:
    """The same for `spellings` that are at hand, which is several times faster."""
    if known:
        yield from find_exactly(data, known)
        skeletons = [form for form in known if form == form.translate(None, _PUNCTUATION)]
        yield from _broken_up(data, partial(find_exactly, known=skeletons))


def find_exactly(data: bytes, known: Iterable[bytes]) -> Iterator[Span]:
    lowered = data.lower()
    for spelling in known:
        start = lowered.find(spelling)
        while start >= 0:
            yield start, start + len(spelling)
            start = lowered.find(spelling, start + 1)


def _broken_up(data: bytes, search: Callable[[bytes], Iterator[Span]]) -> Iterator[Span]:
    """With and without line numbers, since a secret's own lines may start with a number."""
    unescaped = _unescaped(data)
    for text in {unescaped, _LINE_NUMBER.sub(b"\n", unescaped)}:
        found = list(search(text.translate(None, _PUNCTUATION)))
        if found:
            in_place = text if text == unescaped else _LINE_NUMBER.sub(_spaces, unescaped)
            offsets = _skeleton_offsets(in_place)
            for first, end in found:
                start, stop = int(offsets[first]), int(offsets[end - 1]) + 1
                if _is_the_string(data[start:stop], end - first):
                    yield start, stop


def _is_the_string(broken: bytes, letters: int) -> bool:
    """Whether this is the string broken up, rather than other text with the same letters."""
    if letters >= UNMISTAKABLE_SKELETON:
        return True
    is_interrupted = b"\n" in broken or b"\\" in broken
    return letters >= SHORTEST_SKELETON and is_interrupted and broken.count(b"\n") <= letters // 4


def _unescaped(data: bytes) -> bytes:
    """With white space for escapes and borders. Every other byte keeps its place."""
    for pattern, space in _REPLACEMENTS:
        data = pattern.sub(space, data)
    return data


def _spaces(match: re.Match[bytes]) -> bytes:
    return b" " * len(match[0])


def _skeleton_offsets(data: bytes) -> Any:
    """Where each byte of the skeleton lies in the text."""
    import numpy as np

    is_kept = np.ones(256, bool)
    is_kept[list(_PUNCTUATION)] = False
    return np.flatnonzero(is_kept[np.frombuffer(data, np.uint8)])


def _find_hashed(data: bytes, needles: Sequence[Needle]) -> Iterator[Span]:
    """Searches in pieces that fit the processor's cache."""
    by_length: dict[int, list[Needle]] = defaultdict(list)
    for needle in needles:
        if needle.length <= len(data):
            by_length[needle.length].append(needle)
    for offset in range(0, len(data) if by_length else 0, BYTES_AT_ONCE):
        piece = data[offset : offset + BYTES_AT_ONCE + max(by_length) - 1]
        sums = _running_sums(piece)
        for length, alike in by_length.items():
            totals = sums[length:] - sums[:-length]
            for _, total, salt, digest in alike:
                for start in (totals == total).nonzero()[0].tolist():
                    if _hash(salt, piece[start : start + length]) == digest:
                        yield offset + start, offset + start + length


def _in_base64(data: bytes) -> Iterator[bytes]:
    """By itself, and at each of the three alignments that it may have within something longer."""
    yield b64encode(data)
    for before in range(3):
        # A character holds six bits. The first and the last may be shared with a neighbour.
        first, end = (8 * before + 5) // 6, 8 * (before + len(data)) // 6
        yield b64encode(bytes(before) + data)[first:end]


def _escaped(texts: set[str]) -> set[str]:
    return {json.dumps(text, ensure_ascii=only)[1:-1] for text in texts for only in (True, False)}


def _hash(salt: bytes, data: bytes) -> bytes:
    return sha256(salt + data.lower()).digest()[:16]


def _running_sums(data: bytes) -> Any:
    import numpy as np

    sums = np.zeros(len(data) + 1, np.uint16)
    _weights().take(np.frombuffer(data, np.uint8)).cumsum(dtype=np.uint16, out=sums[1:])
    return sums


@cache
def _weights() -> Any:
    """Stored needles depend on these, so they can never change."""
    import numpy as np

    scattered = np.frombuffer(shake_128(b"crystal").digest(512), "<u2")
    return scattered[list(bytes(range(256)).lower())]
