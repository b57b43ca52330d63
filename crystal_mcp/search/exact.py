"""Finds rare strings word for word. The indexes offer candidates, and the text decides."""

from collections.abc import Iterator, Mapping
from itertools import islice
from typing import NamedTuple

from crystal_mcp.search.catalog import Ids, integers
from crystal_mcp.search.query import Literal, folded
from crystal_mcp.store import index
from crystal_mcp.store.db import Connection, one
from crystal_mcp.store.encoding import POSITION_BITS
from crystal_mcp.store.index import Place

RARE = 10
"""A string in more conversations than this is no lead, unless the user quoted it."""
MOST_LITERALS = 8
GATING_TERMS = 8
MOST_ROWS_OF_SHORT = 2000
"""A word or two that so many rows have is no lead, whatever the filters."""
_PRIORITY = ("whole", "quoted", "line", "name")


class Occurrence(NamedTuple):
    literal: Literal
    place: Place
    among: int
    """How many conversations have the string."""


class Lead(NamedTuple):
    literal: Literal
    rows: dict[str, Ids]
    """By index, those that have its rarest terms."""


def leads(db: Connection, literals: list[Literal], counts: Mapping[str, int]) -> list[Lead]:
    """The most promising literals, the strongest kind first. `counts` is by term."""

    def commonness(literal: Literal) -> int:
        return min((counts.get(term, 1) for term in literal.terms), default=0)

    def lead(literal: Literal) -> Lead:
        terms = sorted(literal.terms, key=lambda term: counts.get(term, 1))[:GATING_TERMS]
        has_all = " ".join(f'"{term}"' for term in terms)
        most = MOST_ROWS_OF_SHORT if _is_short(literal) else -1
        select = "SELECT group_concat(rowid) FROM (SELECT rowid FROM {}_index(?) LIMIT ?)"
        rows = {
            name: integers(one(db, select.format(name), has_all, most))
            for name in ("prose", "output")
        }
        return Lead(literal, {name: found for name, found in rows.items() if len(found) != most})

    possible = sorted(
        filter(commonness, literals[:500]),
        key=lambda literal: (_PRIORITY.index(literal.kind), commonness(literal)),
    )
    return list(map(lead, possible[:MOST_LITERALS]))


def find(db: Connection, leads: list[Lead], shown_as: Ids) -> Iterator[Occurrence]:
    """The first occurrence of each rare literal in each result.

    `shown_as` is by document, and 0 for those that are filtered out.
    """
    terms_found_whole = 0
    for lead in leads:
        is_quoted = lead.literal.kind == "quoted"
        if is_quoted and len(lead.literal.terms) < terms_found_whole:
            continue  # the query is a line that was pasted, so its quotes are not the user's
        most = 200 if is_quoted else RARE
        places = list(islice(_places(db, lead, shown_as), most + 1))
        if len(places) <= most or is_quoted:
            if places and lead.literal.kind == "whole":
                terms_found_whole = len(lead.literal.terms)
            yield from (Occurrence(lead.literal, place, len(places)) for place in places)


def _places(db: Connection, lead: Lead, shown_as: Ids) -> Iterator[Place]:
    literal, effort = lead.literal, _effort(lead.literal)
    found: set[int] = set()
    for name, rows in lead.rows.items():
        rows = rows[shown_as[rows >> POSITION_BITS] > 0]
        if len(rows) > effort and _is_short(literal):
            continue
        for row in rows[::-1][:effort].tolist():
            place = Place(name, row)
            result = int(shown_as[place.document])
            if result not in found and any(
                literal.pattern.search(folded(text)) for text in index.read(db, place).values()
            ):
                found.add(result)
                yield place


def _is_token(literal: Literal) -> bool:
    """A query such as `--no-verify` or `a.py`, which is meant letter for letter."""
    return literal.kind == "whole" and " " not in literal.text and not literal.text.isalnum()


def _is_short(literal: Literal) -> bool:
    return literal.kind != "quoted" and len(literal.terms) < 3 and not _is_token(literal)


def _effort(literal: Literal) -> int:
    """How many candidates to read, at some 30 µs each. Two plain words do not earn many."""
    if literal.kind == "quoted":
        return 5000
    return 400 if _is_token(literal) or (literal.kind == "whole" and len(literal.terms) > 3) else 40
