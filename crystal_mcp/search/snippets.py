"""Picks the few lines of a match to show."""

from collections.abc import Iterator, Mapping
from itertools import islice
from string import ascii_lowercase

from crystal_mcp.search.query import Literal, Query, folded

WIDTH = 240


def snippet(texts: Mapping[int, str], query: Query, literal: Literal | None) -> tuple[int, str]:
    """The position of the message that matches best, and its text round the match."""
    found = [(*best_stretch(text, query, literal), position) for position, text in texts.items()]
    _, start, stop, position = max(found, key=lambda stretch: stretch[0])
    text = texts[position]
    # A short question is of little use without the start of its answer.
    if len(text) < WIDTH:
        text = " ▸ ".join([text, *(said[:WIDTH] for at, said in texts.items() if at > position)])
    start = max(0, min(start - max(WIDTH - (stop - start), 0) // 2, len(text) - WIDTH))
    stop = start + WIDTH
    words = text[start:stop].split()
    # Half a word at either end is dropped, unless the text has hardly any spaces.
    cut_before, cut_after = start > 0, stop < len(text)
    if cut_before and len(words) > 4 and len(words[0]) < 20 and not text[start - 1].isspace():
        words.pop(0)
    if cut_after and len(words) > 4 and len(words[-1]) < 20 and not text[stop].isspace():
        words.pop()
    return position, "…" * cut_before + " ".join(words) + "…" * cut_after


def highlights(text: str, query: Query) -> list[tuple[int, int]]:
    """The start and end of each of the query's words in a short text."""
    lower = folded(text)
    return sorted(
        (start, len(lower) - len(lower[start + len(needle) :].lstrip(ascii_lowercase)))
        for needle in _needles(query)
        for start in _occurrences(lower, needle)
        if not (needle.isascii() and lower[start - 1 : start].isalpha() and text[start].islower())
    )


def best_stretch(text: str, query: Query, literal: Literal | None = None) -> tuple[int, int, int]:
    """A score, a start and a stop. Longer words are rarer, and so count for more."""
    lower = folded(text)
    if literal and (exact := literal.pattern.search(lower)):
        return len(query.text) * 100, *exact.span()
    places = sorted(
        (start, needle)
        for needle in _needles(query)
        for start in islice(_occurrences(lower, needle), 20)
    )
    best = 0, 0, 0
    for index, (start, _) in enumerate(places):
        near = {n: s for s, n in places[index : index + 30] if s + len(n) - start < WIDTH * 0.8}
        if (score := sum(map(len, near))) > best[0]:
            best = score, start, max(s + len(n) for n, s in near.items())
    return best


def _needles(query: Query) -> list[str]:
    # A stem is the start of its word, but for the y that the stemmer turns into an i.
    return [term.removesuffix("i") or term for term in query.terms[:40]]


def _occurrences(text: str, needle: str) -> Iterator[int]:
    start = -1
    while (start := text.find(needle, start + 1)) >= 0:
        yield start
