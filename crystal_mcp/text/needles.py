"""Finds a string again without keeping it.

A needle is the length of the string, a 16-bit sum of its bytes, and a salted hash. The sum picks
the few places in a text that are worth hashing. The case of ASCII letters is ignored.
"""

import html
import json
import os
import re
import unicodedata
from collections.abc import Iterable, Iterator, Sequence
from functools import cache
from hashlib import sha256, shake_128
from typing import Any, NamedTuple, Self
from urllib.parse import quote, quote_plus

SHORTEST = 6
LONGEST = 20_000
BYTES_AT_ONCE = 1 << 17

_WRITTEN = re.compile(r"([0-9]{1,7}):([0-9a-f]{4}):([0-9a-f]{32}):([0-9a-f]{32})")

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
        if not (parts := _WRITTEN.fullmatch(written)) or int(parts[1]) < SHORTEST:
            raise ValueError("not a needle")
        return cls(int(parts[1]), int(parts[2], 16), *map(bytes.fromhex, parts.groups()[2:]))

    def __str__(self) -> str:
        return f"{self.length}:{self.total:04x}:{self.salt.hex()}:{self.digest.hex()}"


def spellings(text: str) -> list[bytes]:
    """How a string may stand in a transcript, a tool's output, a title or a tag."""
    lines = text.replace("\r\n", "\n")
    plain = {text, lines, lines.replace("\n", "\r\n"), " ".join(text.split())}
    plain |= {unicodedata.normalize(form, text) for form in ("NFC", "NFD")}
    plain |= {text.lower(), text.upper()}
    once = _escaped({text, lines})
    others = {quote(text), quote(text, safe=""), quote_plus(text), html.escape(text)}
    every = plain | once | _escaped(once) | others | {form.replace("/", "\\/") for form in once}
    return sorted({form.encode().lower() for form in every if len(form) >= SHORTEST})


def find(data: bytes, needles: Sequence[Needle]) -> Iterator[Span]:
    """In pieces that fit the processor's cache."""
    longest = max((needle.length for needle in needles), default=0)
    for offset in range(0, len(data) if needles else 0, BYTES_AT_ONCE):
        piece = data[offset : offset + BYTES_AT_ONCE + longest - 1]
        sums = _running_sums(piece)
        for length, total, salt, digest in needles:
            for start in (sums[length:] - sums[:-length] == total).nonzero()[0].tolist():
                if _hash(salt, piece[start : start + length]) == digest:
                    yield offset + start, offset + start + length


def find_known(data: bytes, known: Iterable[bytes]) -> Iterator[Span]:
    """The same for `spellings` that are at hand, which is several times faster."""
    lowered = data.lower()
    for spelling in known:
        start = -1
        while (start := lowered.find(spelling, start + 1)) >= 0:
            yield start, start + len(spelling)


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
