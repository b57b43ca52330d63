"""Chooses what is worth knowing before a task, and nothing if nothing is."""

from dataclasses import dataclass, field
from typing import TYPE_CHECKING, NamedTuple

from crystal_mcp.memory import errors
from crystal_mcp.memory.models import RecallMode, RecallOptions, RecallTask
from crystal_mcp.memory.signatures import error_lines
from crystal_mcp.memory.whereabouts import Whereabouts
from crystal_mcp.models import Hit
from crystal_mcp.notes import reading
from crystal_mcp.notes.models import Note
from crystal_mcp.search.filters import Filters
from crystal_mcp.store.db import Connection, one

if TYPE_CHECKING:
    from crystal_mcp.search.rank import Match, Ranker

CANDIDATES = 20
MOST_FILES = 10
MOST_OTHER_PROJECTS = 2
FEW_NOTES_ON_A_FILE = 3
"""A file with more notes than this is everyone's file, and alone no reason to recall one."""
LONGEST_ERROR = 2000
SUITED = {"debug": ("fix", "pitfall"), "task": ("decision", "pattern", "pitfall")}
TRUNK = (None, "", "main", "master", "develop", "HEAD")


class Floor(NamedTuple):
    """How well a match must fit, by measures that do not depend on what else was found."""

    blended: float
    keywords_alone: float
    cjk: float

    def admits(self, match: "Match", is_cjk: bool) -> bool:
        if match.literal and match.literal.kind != "name" and len(match.literal.terms) > 1:
            return True
        if is_cjk:
            return match.coverage >= self.cjk
        if match.cosine is None:
            return (match.coverage + match.passage_coverage) / 2 >= self.keywords_alone
        return match.cosine + 0.5 * match.coverage >= self.blended


RELEVANT = Floor(0.6, 0.35, 0.25)
STRONG = Floor(0.85, 0.7, 0.5)
"""For a hook, which speaks without being asked."""


@dataclass
class Choice:
    note: Note
    score: float = 0
    reasons: list[str] = field(default_factory=list)

    def add(self, score: float, reason: str) -> None:
        self.score += score
        self.reasons.append(reason)


@dataclass(frozen=True)
class Chosen:
    project: list[Choice]
    everywhere: list[Choice]
    other_projects: list[Choice]
    conversations: list[Hit]


def query_of(task: RecallTask) -> str:
    said = [text[-LONGEST_ERROR:] for text in task.error_signatures[: errors.MOST_SIGNATURES]]
    lines = [line for text in said for line in error_lines(text) or [text]]
    return "\n".join(dict.fromkeys([task.goal[: 4 * LONGEST_ERROR], *lines]))


def choose(
    db: Connection,
    ranker: "Ranker | None",
    mode: RecallMode,
    task: RecallTask,
    options: RecallOptions,
    where: Whereabouts,
    session: str | None,
    floor: Floor = RELEVANT,
) -> Chosen:
    """Without a `ranker`, only errors and files are matched. Each part is ranked by itself."""
    choices: dict[int, Choice] = {}

    def choice(id: int) -> Choice:
        return choices.get(id) or choices.setdefault(id, Choice(reading.get(db, id)))

    signatures = errors.signatures_of([*task.error_signatures, *error_lines(task.goal)])
    same_error = errors.notes_about(db, signatures)
    for id in _nearest_first(db, same_error, where)[: 3 * CANDIDATES]:
        score, likeness = (1, "the same") if same_error[id] else (0.7, "a similar")
        choice(id).add(score, f"it is about {likeness} error")
    if ranker:
        for filters in where.filters("note"), Filters(kind="note", scope="global"):
            for match in ranker.best(ranker.catalog.passing(db, filters), CANDIDATES):
                if floor.admits(match, ranker.query.is_cjk):
                    choice(match.note_id).add(_fit(match), _why(match))
    for file in list(dict.fromkeys([*task.files_touched, *task.related_files]))[:MOST_FILES]:
        filters = where.filters(file=(file := where.relative(file)))
        select = f"SELECT id FROM notes n WHERE {reading.CURRENT} AND {filters.on_notes()}"
        on_file = [id for (id,) in db.execute(select, filters.values())]
        for id in on_file:
            if id in choices or len(on_file) <= FEW_NOTES_ON_A_FILE:
                choice(id).add(0.2, f"it is about {file}")

    project, everywhere, others = [], [], []
    for found in choices.values():
        note = found.note
        found.score += 0.05 * (note.outcome_type in SUITED[mode])
        if note.scope == "global":
            everywhere.append(found)
        elif note.project_key in where.keys:
            if task.branch not in TRUNK and note.branch == task.branch:
                found.add(0.1, "it is from this branch")
            project.append(found)
        elif mode == "debug" and same_error.get(note.id):
            found.reasons = [
                f"it is about the same error, in another project ({note.project_name})"
            ]
            others.append(found)
    project = _best(project, options.project_limit)
    told = {session, *(found.note.conversation_id for found in project)}
    return Chosen(
        project,
        _best(everywhere, options.global_limit),
        _best(others, MOST_OTHER_PROJECTS),
        _conversations(ranker, where, told, options.conversation_limit, floor) if ranker else [],
    )


def _nearest_first(db: Connection, notes: dict[int, bool], where: Whereabouts) -> list[int]:
    """So that a common error's notes from other projects cannot crowd out this one's."""

    def distance(id: int) -> tuple[bool, bool, int]:
        key, scope = one(db, "SELECT project_key, scope FROM notes WHERE id = ?", id)
        return key not in where.keys and scope != "global", not notes[id], -id

    return sorted(notes, key=distance)


def _conversations(
    ranker: "Ranker", where: Whereabouts, told: set[str | None], limit: int, floor: Floor
) -> list[Hit]:
    """Not the asking session, which matches its own task best, nor those that a note tells of."""
    from crystal_mcp.search import hits

    if not limit or not where.keys:
        return []
    db, query = ranker.db, ranker.query
    allowed = ranker.catalog.passing(db, where.filters("conversation"))
    for uid in told:
        if id := one(db, "SELECT conversation_id FROM sessions WHERE uid = ?", uid):
            allowed &= ranker.catalog.shown_as != id
    admitted = [
        match
        for match in ranker.best(allowed, 2 * limit)
        # A hook's text reads as advice, which what a tool printed must never become.
        if floor.admits(match, query.is_cjk)
        and (floor != STRONG or match.place.index_name == "prose")
    ]
    return [hits.describe(db, match, query) for match in admitted[:limit]]


def _fit(match: "Match") -> float:
    measure = match.coverage if match.cosine is None else match.cosine + 0.5 * match.coverage
    return min(0.4 * measure + 0.3 * match.score, 0.8)


def _why(match: "Match") -> str:
    if match.literal:
        return f"it has the words {match.literal.text[:80]!r}"
    close = "it is close in meaning, and " if (match.cosine or 0) >= 0.4 else "it "
    return f"{close}shares {match.coverage:.0%} of the task's key words"


def _best(choices: list[Choice], limit: int) -> list[Choice]:
    return sorted(choices, key=lambda choice: (choice.score, choice.note.date), reverse=True)[
        :limit
    ]
