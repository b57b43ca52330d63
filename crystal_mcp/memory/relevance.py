"""Decides whether a match is about the task, by measures that ignore what else was found.

Key words count where they stand together in one passage, as a long session has nearly every
word somewhere. `tests/bench/silence.py` measures the floors.
"""

from math import log, sqrt
from typing import TYPE_CHECKING, NamedTuple

if TYPE_CHECKING:
    from crystal_mcp.search.catalog import Mask
    from crystal_mcp.search.rank import Match, Ranker

USUAL_TERMS = 8
FEW_DOCUMENTS = 30
"""In a smaller store the words that it lacks seem so rare that they outweigh all it has."""
FEW_PASSAGES, MANY_PASSAGES = 20, 1200
LENIENCE = 0.03
"""The cosine that chance alone reaches grows with the logarithm of the number of passages."""
TELLING_LITERAL = {"name": 4, "quoted": 3, "line": 3, "whole": 3}
"""In terms. A shorter string is too easily met by chance."""


class Fit(NamedTuple):
    match: "Match"
    score: float
    reason: str


class Floor(NamedTuple):
    with_meaning: float
    keywords_alone: float
    cjk: float
    most_terms: int
    """Beyond this, a longer query earns no more: a pasted plan has words of every past plan."""
    unasked: bool = False
    """Then "commit and push" is no task, and a string that a tool once printed is no lead."""

    def passing(self, ranker: "Ranker", allowed: "Mask", limit: int) -> list[Fit]:
        """Those of the best `limit` matches that reach this floor."""
        if not (passages := int(ranker.catalog.passages[allowed].sum())):
            return []
        lenience = LENIENCE * max(log(MANY_PASSAGES / max(passages, FEW_PASSAGES)), 0)
        fits = (self._fit(ranker, match, lenience) for match in ranker.best(allowed, limit))
        return list(filter(None, fits))

    def _fit(self, ranker: "Ranker", match: "Match", lenience: float) -> Fit | None:
        query, literal = ranker.query, match.literal
        if self.unasked and (
            match.place.index_name != "prose" or len(query.terms) < (2 if match.note_id else 5)
        ):
            return None
        share = _share(ranker, match)
        # Half of twenty words is less of a coincidence than half of four.
        counted = min(max(len(query.terms), 2), self.most_terms)
        measure = share * sqrt(counted / USUAL_TERMS)
        if query.is_cjk:
            measure, floor = share, self.cjk
        elif match.cosine is None:
            floor = self.keywords_alone
        else:
            measure, floor = match.cosine + 0.5 * measure, self.with_meaning - lenience
        score = min(0.4 * measure + 0.3 * match.score, 0.8)
        if literal and not self.unasked and len(literal.terms) >= TELLING_LITERAL[literal.kind]:
            return Fit(match, score, f"it has the words {literal.text[:80]!r}")
        close = "it is close in meaning, and" if (match.cosine or 0) >= 0.4 else "it"
        reason = f"{close} shares {share:.0%} of the task's key words"
        return Fit(match, score, reason) if measure >= floor else None


RELEVANT = Floor(0.64, 0.42, 0.25, most_terms=100)
STRONG = Floor(0.9, 0.7, 0.5, most_terms=12, unasked=True)


def _share(ranker: "Ranker", match: "Match") -> float:
    from crystal_mcp.store import index
    from crystal_mcp.text.terms import query_terms

    share = max(match.passage_coverage, match.coverage if match.note_id else 0)
    asked = ranker.query.terms
    is_small = (ranker.catalog.shown_as > 0).sum() < FEW_DOCUMENTS
    if is_small and asked and match.place.index_name == "prose":
        said = set(query_terms(" ".join(index.read(ranker.db, match.place).values())))
        return max(share, len(said.intersection(asked)) / len(asked))
    return share
