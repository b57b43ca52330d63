"""Finds the past conversations that met the same error, or were about the same task."""

from collections.abc import Iterator, Sequence
from itertools import islice

from crystal_mcp.memory import errors
from crystal_mcp.memory.relevance import Floor
from crystal_mcp.models import Hit
from crystal_mcp.search import hits
from crystal_mcp.search.catalog import Mask, integers
from crystal_mcp.search.query import Literal, folded
from crystal_mcp.search.rank import Match, Ranker
from crystal_mcp.store import index
from crystal_mcp.store.db import one
from crystal_mcp.store.encoding import POSITION_BITS
from crystal_mcp.store.index import Place
from crystal_mcp.text.signatures import signature
from crystal_mcp.text.terms import query_terms

CANDIDATES = 10
MOST_ERRORS = 3
MOST_TERMS = 8
MOST_PLACES = 12
MOST_LINES = 20
FAMILIAR = 0.1
"""What a conversation gains for being on the task's branch or files."""


def find(
    ranker: Ranker,
    allowed: Mask,
    signatures: Sequence[str],
    familiar: set[int],
    floor: Floor,
    limit: int,
) -> list[Hit]:
    found: dict[int, Match] = {}
    for asked in [] if floor.unasked else signatures[:MOST_ERRORS]:
        for match in _meeting(ranker, allowed, asked):
            found.setdefault(match.document, match)
            if len(found) >= limit:
                break
    similar = [fit.match for fit in floor.passing(ranker, allowed, limit + CANDIDATES)]
    for match in sorted(similar, key=lambda m: -m.score - FAMILIAR * (m.document in familiar)):
        found.setdefault(match.document, match)
    return [hits.describe(ranker.db, match, ranker.query) for match in [*found.values()][:limit]]


def _meeting(ranker: Ranker, allowed: Mask, asked: str) -> Iterator[Match]:
    """The indexes offer places with the error's lasting words, and a line's signature decides."""
    words = errors.lasting_words(asked)
    if not (terms := sorted(query_terms(" ".join(words)), key=len)[-MOST_TERMS:]):
        return
    for name in ("prose", "output"):
        select = f"SELECT group_concat(rowid) FROM {name}_index(?)"
        rows = integers(one(ranker.db, select, " ".join(f'"{term}"' for term in terms)))
        for row in rows[allowed[rows >> POSITION_BITS]][::-1][:MOST_PLACES].tolist():
            place = Place(name, row)
            text = "\n".join(index.read(ranker.db, place).values())
            for line in islice(_lines_with(max(words, key=len), text), MOST_LINES):
                if errors.holds(signature(line), asked):
                    shown = int(ranker.catalog.shown_as[place.document])
                    yield Match(shown, 0, place, 1, Literal(line[:400], "line"), None, 1, 1)
                    break


def _lines_with(word: str, text: str) -> Iterator[str]:
    lower, end = folded(text) + "\n", 0
    while (start := lower.find(word, end)) >= 0:
        end = lower.index("\n", start) + 1
        yield text[lower.rfind("\n", 0, start) + 1 : end].strip()
