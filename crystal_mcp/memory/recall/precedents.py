"""Finds the conversations that came before a task: on its error, branch, code or subject."""

import re
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from heapq import nlargest
from itertools import islice
from math import log

import numpy as np

from crystal_mcp.memory import matching
from crystal_mcp.memory.location import ProjectLocation
from crystal_mcp.memory.recall import relevance
from crystal_mcp.memory.recall.selection import LONGEST_GOAL, LONGEST_SUBJECT, Request
from crystal_mcp.search import passages
from crystal_mcp.search.catalog import Mask, integers
from crystal_mcp.search.passages import PassageMatch
from crystal_mcp.search.query import folded
from crystal_mcp.search.rank import Ranker
from crystal_mcp.store import index
from crystal_mcp.store.db import Connection, column, json_list, one, rows
from crystal_mcp.store.encoding import POSITION_BITS, split_id, unpack
from crystal_mcp.store.index import GROUP, Place
from crystal_mcp.text.code.signatures import signature
from crystal_mcp.text.terms import index_terms, query_terms
from crystal_mcp.text.wording import mentions

CANDIDATES = 20
RECENT = 5
FAMILIAR = 0.25
"""The most novelty that a task may have and still be about known work."""
MOST_ERRORS, MOST_FILES, MOST_NAMES = 3, 10, 20
MOST_TERMS = 8
MOST_PLACES = 12
MOST_LINES = 20
PLACES_OF_NAMES = 600
"""How many places in tool output are looked at for the task's names, the rarest name's first."""

# The most that each kind of evidence adds to a conversation's score.
FOR_ERROR, FOR_BRANCH, FOR_FILES, FOR_NAMES = 10, 1.2, 1, 1
FOR_LIKENESS, FOR_RECENCY, FOR_EDITING, FOR_FILE_AND_BRANCH_NAMES = 1, 1, 0.75, 0.6
MANY_FILES = 12
CERTAIN = 0.5
"""This much from the first four makes a precedent, whatever the conversation's text."""

_Share = tuple[float, str, tuple[int, int]]
"""How much a file or name says for a conversation, what it is called, and where it is."""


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
    is_recent: bool = False
    match: Place | None = None
    """Where its text is about the task, if it is."""

    @property
    def is_certain(self) -> bool:
        return self.evidence >= CERTAIN

    def add(self, evidence: float, reason: str, place: tuple[int, int] | None = None) -> None:
        self.score += evidence
        self.evidence += evidence
        self.reasons.append(reason)
        self.place = self.place or place


def of_task(ranker: Ranker, allowed: Mask, request: Request) -> list[Lead]:
    """The best few, if the task has an error, a branch, files or identifiers to go by."""
    goal, branch, where = request.task.goal[:LONGEST_GOAL], request.feature_branch, request.where
    leads = _Leads(ranker, allowed)
    if branch:
        leads.add_branch(branch)
    leads.add_errors(request.signatures)
    leads.add_branches_named(goal, branch)
    leads.add_names(goal)
    leads.add_files(where, [*request.paths, *map(where.relative, mentions.files(goal))])
    # A new branch usually builds on the latest work, unless its subject is new too.
    builds_on_latest = bool(branch) and passages.novelty(ranker, allowed) < FAMILIAR
    if not leads.has_certain and not builds_on_latest:
        return []
    leads.add_recency()
    leads.add_likeness()
    leads.add_editing(f"{goal[:LONGEST_SUBJECT]} {branch or ''}")
    return leads.best(
        request.options.conversation_limit,
        lambda lead: bool(lead.match or lead.evidence or (builds_on_latest and lead.is_recent)),
    )


def latest(ranker: Ranker, allowed: Mask, branch: str | None, limit: int) -> list[Lead]:
    """Those on the branch, or on any if it has none."""
    leads = _Leads(ranker, allowed)
    if not (branch and leads.add_branch(branch)):
        leads.add_recency()
    return leads.best(limit, lambda _: True)


def alike(ranker: Ranker, near: list[PassageMatch], limit: int) -> list[Lead]:
    """The conversations of the passages that are nearest to the task."""
    leads: dict[int, Lead] = {}
    for match in near:
        place = Place("prose", match.row)
        conversation = int(ranker.catalog.shown_as[place.document])
        if conversation not in leads and len(leads) < limit:
            leads[conversation] = Lead(conversation, place=_start_of(ranker.db, place), match=place)
    return list(leads.values())


class _Leads:
    """Gathers what speaks for each of the `allowed` conversations."""

    def __init__(self, ranker: Ranker, allowed: Mask) -> None:
        self._ranker, self._db, self._allowed = ranker, ranker.db, allowed
        self._leads: dict[int, Lead] = {}

    @property
    def has_certain(self) -> bool:
        return any(lead.is_certain for lead in self._leads.values())

    def best(self, limit: int, admits: Callable[[Lead], bool]) -> list[Lead]:
        ended = self._ranker.catalog.ended
        admitted = filter(admits, self._leads.values())
        best = nlargest(limit, admitted, key=lambda lead: (lead.score, ended[lead.conversation]))
        for lead in best:
            lead.place = lead.place or self._place_of(lead)
        return best

    def add_recency(self) -> None:
        catalog = self._ranker.catalog
        ids = np.flatnonzero(self._allowed & (catalog.shown_as == np.arange(len(self._allowed))))
        for rank, conversation in enumerate(ids[np.argsort(-catalog.ended[ids])[:CANDIDATES]]):
            lead = self._of(conversation)
            lead.score += FOR_RECENCY / (1 + rank / 3)
            lead.is_recent = rank < RECENT

    def add_editing(self, subject: str) -> None:
        """Lifts those that changed much, above all in files or on a branch named for `subject`."""
        select = """SELECT s.id, branch, count(file_name), group_concat(file_name, ' ')
            FROM json_each(?) CROSS JOIN sessions s ON s.id = value
            LEFT JOIN touched_files ON document_id = s.id AND action = 'edit' GROUP BY s.id"""
        asked, shared = set(query_terms(subject)), {}
        for id, branch, count, names in rows(self._db, select, json_list(self._leads)):
            self._leads[id].score += FOR_EDITING * min(log(1 + count, 1 + MANY_FILES), 1)
            shared[id] = asked.intersection(index_terms(f"{branch} {names}".encode()).split())
        holders = Counter(term for terms in shared.values() for term in terms)
        totals = {id: sum(1 / holders[term] for term in terms) for id, terms in shared.items()}
        most = max([0.5, *totals.values()])
        for id, total in totals.items():
            self._leads[id].score += FOR_FILE_AND_BRANCH_NAMES * total / most

    def add_branch(self, branch: str, reason: str = "is on this branch") -> bool:
        """Whether any conversation was on it."""
        select = """SELECT DISTINCT conversation_id FROM sessions
            WHERE branch = ? AND conversation_id ORDER BY last_at DESC"""
        found = [id for id in column(self._db, select, branch) if self._allowed[id]]
        for rank, conversation in enumerate(found[:CANDIDATES]):
            self._of(conversation).add(FOR_BRANCH * (0.8 + 0.2 / (1 + rank)), reason)
        return bool(found)

    def add_branches_named(self, text: str, own: str | None) -> None:
        """Only a name with a slash or two hyphens, since any other may be a plain word."""
        select = """SELECT DISTINCT branch FROM sessions
            WHERE branch IN (SELECT value FROM json_each(?)) LIMIT 3"""
        words = {word.rstrip(".").removeprefix("origin/") for word in re.findall(r"[\w./-]+", text)}
        names = [word for word in words - {own} if "/" in word or word.count("-") > 1]
        for branch in column(self._db, select, json_list(names)) if names else ():
            self.add_branch(branch, f"is on {branch}")

    def add_errors(self, signatures: Sequence[str]) -> None:
        for asked in signatures[:MOST_ERRORS]:
            for session, position, line in self._meeting(asked):
                lead = self._of(session)
                if not lead.error:
                    lead.error = line
                    lead.add(FOR_ERROR, "met this error", (session, position))

    def add_likeness(self) -> None:
        among = int(self._ranker.catalog.passages[self._allowed].sum())
        matches = self._ranker.best(self._allowed, CANDIDATES)
        # Scores lie close together, so they are spread out from the last that is still a match.
        least = matches[-1].score if len(matches) == CANDIDATES else 0
        for match in matches:
            lead = self._of(match.document)
            lead.score += FOR_LIKENESS * (match.score - least) / (matches[0].score - least or 1)
            if relevance.ASKED.fit(self._ranker, match, among):
                lead.match = match.place

    def add_files(self, where: ProjectLocation, paths: Sequence[str]) -> None:
        """A file says the more, the fewer conversations have edited it."""
        shares: defaultdict[int, list[_Share]] = defaultdict(list)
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
        shares: defaultdict[int, list[_Share]] = defaultdict(list)
        budget = PLACES_OF_NAMES
        for count, name, term in self._rarest_names(text):
            budget -= count
            if budget < 0:
                break
            writers = dict(self._writers(name, term))
            for conversation, place in writers.items():
                shares[conversation].append((1 / len(writers), name, place))
        self._add_shares(shares, FOR_NAMES, "wrote")

    def _add_shares(self, shares: dict[int, list[_Share]], worth: float, verb: str) -> None:
        totals = {id: sum(share for share, _, _ in found) for id, found in shares.items()}
        most = max([1, *totals.values()])
        for conversation, found in shares.items():
            _, what, place = max(found)
            self._of(conversation).add(worth * totals[conversation] / most, f"{verb} {what}", place)

    def _place_of(self, lead: Lead) -> tuple[int, int]:
        """Where it matched, or else its end."""
        if lead.match:
            return _start_of(self._db, lead.match)
        return lead.conversation, max(int(self._ranker.catalog.length[lead.conversation]) - 1, 0)

    def _of(self, document: int) -> Lead:
        conversation = int(self._ranker.catalog.shown_as[document])
        return self._leads.setdefault(conversation, Lead(conversation))

    def _rarest_names(self, text: str) -> list[tuple[int, str, str]]:
        terms = {name: query_terms(name)[-1] for name in mentions.names(text)[: 3 * MOST_NAMES]}
        counts = self._ranker.counts.of(self._db, "output", list(terms.values()))
        return sorted((counts[t], name, t) for name, t in terms.items() if counts[t])[:MOST_NAMES]

    def _writers(self, name: str, term: str) -> Iterator[tuple[int, tuple[int, int]]]:
        """Each conversation and place where an edit wrote a line with the name."""
        select = f"""SELECT messages.id, body FROM json_each(?) CROSS JOIN messages
            ON messages.id BETWEEN value AND value + {GROUP - 1}
            WHERE role = 'tool_call' AND action = 'edit' AND hidden IS NULL"""
        groups = map(split_id, self._rows_with("output", [term]))
        starts = [document << POSITION_BITS | group * GROUP for document, group in groups]
        for id, body in rows(self._db, select, json_list(starts)):
            lines = [line for line in unpack(body).split("\n") if name in line]
            added, removed = ({each[1:] for each in lines if each[0] == sign} for sign in "+-")
            if added - removed:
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


def _start_of(db: Connection, place: Place) -> tuple[int, int]:
    return place.document, max(min(index.read(db, place), default=0), 0)


def _lines_with(word: str, text: str) -> Iterator[str]:
    lower, end = folded(text) + "\n", 0
    while (start := lower.find(word, end)) >= 0:
        end = lower.index("\n", start) + 1
        yield text[lower.rfind("\n", 0, start) + 1 : end].strip()
