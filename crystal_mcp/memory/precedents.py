"""Finds the conversations that came before a task: on its error, branch, code or subject."""

import json
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from itertools import islice

import numpy as np

from crystal_mcp.memory import matching, relevance
from crystal_mcp.memory.location import ProjectLocation
from crystal_mcp.search.catalog import Mask, integers
from crystal_mcp.search.query import folded
from crystal_mcp.search.rank import Match, Ranker
from crystal_mcp.store import index
from crystal_mcp.store.db import column, one, rows
from crystal_mcp.store.encoding import POSITION_BITS, split_id, unpack
from crystal_mcp.store.index import GROUP, Place
from crystal_mcp.text import mentions
from crystal_mcp.text.signatures import signature
from crystal_mcp.text.terms import query_terms

CANDIDATES = 20
MOST_ERRORS, MOST_FILES, MOST_NAMES = 3, 10, 20
MOST_TERMS = 8
MOST_PLACES = 12
MOST_LINES = 20
PLACES_OF_NAMES = 600
"""How many places in tool output are looked at for the task's names, the rarest name's first."""

# What each kind of evidence adds. The likeness of a conversation's text adds up to 1.
FOR_ERROR, FOR_BRANCH, FOR_FILES, FOR_NAMES, FOR_RECENCY = 10, 1.0, 0.6, 0.6, 0.3
CERTAIN = 0.3
"""Evidence other than likeness and recency that makes a precedent of any conversation."""


@dataclass
class Lead:
    conversation: int
    score: float = 0
    evidence: float = 0
    """The part of the score that comes from the task's error, branch, files and names."""
    reasons: list[str] = field(default_factory=list)
    place: tuple[int, int] | None = None
    """The session and position to read from."""
    error: str | None = None
    match: Match | None = None
    """Set if its text is about the task."""

    @property
    def is_certain(self) -> bool:
        return self.evidence >= CERTAIN

    def add(self, evidence: float, reason: str, place: tuple[int, int] | None = None) -> None:
        self.score += evidence
        self.evidence += evidence
        self.reasons.append(reason)
        self.place = self.place or place


class Leads:
    """Gathers what speaks for each of the `allowed` conversations."""

    def __init__(self, ranker: Ranker, allowed: Mask) -> None:
        self._ranker, self._db, self._allowed = ranker, ranker.db, allowed
        self._leads: dict[int, Lead] = {}

    def best(self, limit: int, *, with_similar: bool) -> list[Lead]:
        """`with_similar` admits those that only resemble the task, or have slight evidence."""
        latest = {conversation: rank for rank, conversation in enumerate(self._latest())}
        ended = self._ranker.catalog.ended

        def standing(lead: Lead) -> tuple[float, int]:
            recency = FOR_RECENCY / (1 + latest.get(lead.conversation, CANDIDATES) / 3)
            return lead.score + recency, ended[lead.conversation]

        admitted = [
            lead
            for lead in self._leads.values()
            if lead.is_certain or (with_similar and (lead.match or lead.evidence))
        ]
        best = sorted(admitted, key=standing, reverse=True)[:limit]
        for lead in best:
            lead.place = lead.place or self._place_of(lead)
        return best

    def add_latest(self) -> None:
        for conversation in self._latest():
            self._of(conversation).add(CERTAIN, "is among the latest")

    def add_branch(self, branch: str) -> bool:
        """Whether any conversation was on it."""
        select = """SELECT DISTINCT conversation_id FROM sessions
            WHERE branch = ? AND conversation_id ORDER BY last_at DESC"""
        found = [id for id in column(self._db, select, branch) if self._allowed[id]]
        for rank, conversation in enumerate(found):
            self._of(conversation).add(FOR_BRANCH * (0.7 + 0.3 / (1 + rank)), "is on this branch")
        return bool(found)

    def add_errors(self, signatures: Sequence[str]) -> None:
        for asked in signatures[:MOST_ERRORS]:
            for session, position, line in self._meeting(asked):
                lead = self._of(session)
                if not lead.error:
                    lead.error = line
                    lead.add(FOR_ERROR, "met this error", (session, position))

    def add_likeness(self) -> None:
        among = int(self._ranker.catalog.passages[self._allowed].sum())
        for match in self._ranker.best(self._allowed, CANDIDATES):
            lead = self._of(match.document)
            lead.score += match.score
            if fit := relevance.ASKED.fit(self._ranker, match, among):
                lead.match = match
                if fit.is_exact:
                    lead.add(CERTAIN, fit.reason)

    def add_files(self, where: ProjectLocation, paths: Sequence[str]) -> None:
        """A file says the more, the fewer conversations have edited it."""
        shares: defaultdict[int, list[tuple[float, str, tuple[int, int]]]] = defaultdict(list)
        for path in paths[:MOST_FILES]:
            edits = [
                edit for edit in matching.edits_of(self._db, where, path) if self._allowed[edit[0]]
            ]
            for rank, (conversation, session, position) in enumerate(edits[:CANDIDATES]):
                share = 1 / (1 + rank) ** 0.5 / len(edits) ** 0.25
                shares[conversation].append((share, path.rpartition("/")[2], (session, position)))
        self._add_shares(shares, FOR_FILES, "edited")

    def add_names(self, text: str) -> None:
        """Credits those that wrote an identifier of the task into a file."""
        shares: defaultdict[int, list[tuple[float, str, tuple[int, int]]]] = defaultdict(list)
        budget = PLACES_OF_NAMES
        for count, name, term in self._rarest_names(text):
            budget -= count
            if budget < 0:
                break
            writers = dict(self._writers(name, term))
            for conversation, place in writers.items():
                shares[conversation].append((1 / len(writers), name, place))
        self._add_shares(shares, FOR_NAMES, "wrote")

    def _add_shares(
        self, shares: dict[int, list[tuple[float, str, tuple[int, int]]]], worth: float, verb: str
    ) -> None:
        totals = {id: sum(share for share, _, _ in found) for id, found in shares.items()}
        most = max([1, *totals.values()])
        for conversation, found in shares.items():
            _, what, place = max(found)
            self._of(conversation).add(worth * totals[conversation] / most, f"{verb} {what}", place)

    def _place_of(self, lead: Lead) -> tuple[int, int]:
        """Where it matched, or else its end."""
        if not lead.match:
            length = int(self._ranker.catalog.length[lead.conversation])
            return lead.conversation, max(length - 1, 0)
        place = lead.match.place
        return place.document, max(min(index.read(self._db, place), default=0), 0)

    def _of(self, document: int) -> Lead:
        conversation = int(self._ranker.catalog.shown_as[document])
        return self._leads.setdefault(conversation, Lead(conversation))

    def _latest(self) -> list[int]:
        catalog = self._ranker.catalog
        ids = np.flatnonzero(self._allowed & (catalog.shown_as == np.arange(len(self._allowed))))
        latest: list[int] = ids[np.argsort(-catalog.ended[ids])[:CANDIDATES]].tolist()
        return latest

    def _rarest_names(self, text: str) -> list[tuple[int, str, str]]:
        terms = {name: query_terms(name)[-1] for name in mentions.names(text)[: 3 * MOST_NAMES]}
        counts = self._ranker.counts.of(self._db, "output", list(terms.values()))
        return sorted((counts[t], name, t) for name, t in terms.items() if counts[t])[:MOST_NAMES]

    def _writers(self, name: str, term: str) -> Iterator[tuple[int, tuple[int, int]]]:
        """Each conversation and place where an edit brought the name in."""
        select = f"""SELECT messages.id, body FROM json_each(?) CROSS JOIN messages
            ON messages.id BETWEEN value AND value + {GROUP - 1}
            WHERE role = 'tool_call' AND action = 'edit' AND hidden IS NULL"""
        groups = map(split_id, self._rows_with("output", [term]))
        starts = [document << POSITION_BITS | group * GROUP for document, group in groups]
        for id, body in rows(self._db, select, json.dumps(starts)):
            lines = (line for line in unpack(body).split("\n") if name in line)
            if sum((line[0] == "+") - (line[0] == "-") for line in lines) > 0:
                yield int(self._ranker.catalog.shown_as[id >> POSITION_BITS]), split_id(id)

    def _meeting(self, asked: str) -> Iterator[tuple[int, int, str]]:
        """The indexes offer places with the error's words, and a line's signature decides."""
        words = matching.lasting_words(asked)
        terms = sorted(query_terms(" ".join(words)), key=len)[-MOST_TERMS:]
        for name in ("prose", "output") if terms else ():
            for row in self._rows_with(name, terms)[::-1][:MOST_PLACES]:
                place = Place(name, row)
                for position, text in index.read(self._db, place).items():
                    for line in islice(_lines_with(max(words, key=len), text), MOST_LINES):
                        if matching.holds(signature(line), asked):
                            yield place.document, max(position, 0), line

    def _rows_with(self, index_name: str, terms: list[str]) -> list[int]:
        select = f"SELECT group_concat(rowid) FROM {index_name}_index(?)"
        found = integers(one(self._db, select, " ".join(f'"{term}"' for term in terms)))
        allowed: list[int] = found[self._allowed[found >> POSITION_BITS]].tolist()
        return allowed


def _lines_with(word: str, text: str) -> Iterator[str]:
    lower, end = folded(text) + "\n", 0
    while (start := lower.find(word, end)) >= 0:
        end = lower.index("\n", start) + 1
        yield text[lower.rfind("\n", 0, start) + 1 : end].strip()
