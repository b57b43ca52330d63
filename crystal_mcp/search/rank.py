"""Blends keywords, meaning and exact strings into one order."""

from dataclasses import dataclass

import numpy as np

from crystal_mcp.search import exact, keyword
from crystal_mcp.search.catalog import Catalog, Ids, Scores
from crystal_mcp.search.filters import Filters
from crystal_mcp.search.index import Place
from crystal_mcp.search.nearest import Signs
from crystal_mcp.search.query import Literal, Query
from crystal_mcp.store.db import Connection

MEANING = 0.7
MEANING_OF_CJK = 0.3  # the default model barely understands it
OUTPUT = 0.3
DATE = 0.15
LEAST_COSINE = 0.3
"""Below this, a document with none of the query's words is not about it."""
KEYWORD_CANDIDATES = 100
EXACT = {"quoted": 1.0, "whole": 1.0, "line": 0.2, "name": 0.2}


@dataclass(frozen=True)
class Match:
    result: int
    """The document to show."""
    place: Place
    score: float
    literal: Literal | None
    cosine: float
    coverage: float


@dataclass(frozen=True)
class Ranking:
    matches: list[Match]
    embedded_share: float


def rank(
    db: Connection, query: Query, filters: Filters, limit: int, vector: bytes | None, signs: Signs
) -> Ranking:
    catalog = Catalog.load(db, filters)
    prose = keyword.score(db, "prose", query.terms, catalog)
    output = keyword.score(db, "output", query.terms, catalog)
    in_prose = (_scaled(prose.whole) + _scaled(prose.part)) / 2
    in_output = OUTPUT * (_scaled(output.whole) + output.part / output.ceiling) / 2
    words = _scaled(in_prose + in_output)
    words += DATE * _on_date(query, catalog) * (words > 0)

    shown = catalog.result > 0
    share = float(catalog.embedded[shown].mean()) if shown.any() else 1.0
    scores, cosine, nearest = words, catalog.zeros(), prose.part_row
    if vector:
        candidates = np.argsort(-words)[:KEYWORD_CANDIDATES]
        candidates = candidates[words[candidates] > 0]
        cosine, nearest = signs.cosines(db, vector, catalog, candidates)
        weight = (MEANING_OF_CJK if query.is_cjk else MEANING) * share
        scores = (1 - weight) * words + weight * _completed(cosine, words, candidates, catalog)
        scores *= (words > 0) | ((cosine >= LEAST_COSINE) & (not query.is_cjk))

    counts = {term: count + output.counts[term] for term, count in prose.counts.items()}
    bonus = catalog.zeros()
    literal_at: dict[int, exact.Occurrence] = {}
    for found in exact.find(db, query.literals, counts, catalog):
        document = found.place.document
        gain = EXACT[found.literal.kind] / (1 if EXACT[found.literal.kind] == 1 else found.among)
        bonus[document] = max(bonus[document], gain)
        literal_at.setdefault(document, found)
    scores = (scores + bonus) / (1 + bonus.max())

    def match(document: int) -> Match:
        if found := literal_at.get(document):
            place = found.place
        elif output.part[document] / output.ceiling > 2 * prose.part[document] / prose.ceiling:
            place = Place("output", int(output.part_row[document]))
        else:
            place = Place("prose", int(prose.part_row[document] or nearest[document]))
        return Match(
            int(catalog.result[document]),
            place,
            min(float(scores[document]), 1.0),
            found and found.literal,
            float(cosine[document]),
            float(prose.coverage[document]),
        )

    return Ranking(list(map(match, _best_of_each_result(scores, catalog)[:limit])), share)


def _scaled(scores: Scores) -> Scores:
    return scores / (scores.max() or 1)


def _completed(cosine: Scores, words: Scores, candidates: Ids, catalog: Catalog) -> Scores:
    """Gives documents that still lack vectors the cosine that their keyword score predicts.

    With none they would sink, and a half-embedded store would rank worse than keywords alone.
    """
    known = candidates[catalog.embedded[candidates] > 0]
    if not len(known):
        return np.zeros_like(cosine)
    slope = 0.3
    predicted = slope * words + np.mean(cosine[known] - slope * words[known])
    return np.where(catalog.embedded > 0, cosine, np.maximum(cosine, predicted * (words > 0)))


def _on_date(query: Query, catalog: Catalog) -> Scores:
    """1 for a document from the date that the query names, and a half for its month."""
    if not (date := query.date):
        return catalog.zeros()
    year, month, day = date
    days = catalog.started.astype("datetime64[ms]").astype("datetime64[D]")
    months = days.astype("datetime64[M]")
    number = months.astype(np.int64)
    in_month = (number % 12 + 1 == month) & (number // 12 + 1970 == year if year else True)
    on_day = abs((days - months).astype(np.int64) + 1 - day) <= 1 if day else True
    return np.asarray(in_month * (0.5 + 0.5 * on_day), np.float64)


def _best_of_each_result(scores: Scores, catalog: Catalog) -> list[int]:
    """Best first, and the newer of equals."""
    documents = np.flatnonzero(scores > 0)
    documents = documents[np.lexsort((-catalog.ended[documents], -scores[documents]))]
    _, firsts = np.unique(catalog.result[documents], return_index=True)
    return [int(document) for document in documents[np.sort(firsts)[:200]]]
