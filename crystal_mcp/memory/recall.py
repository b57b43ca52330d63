"""Chooses what is worth knowing before a task, and nothing if nothing is."""

from dataclasses import dataclass, field
from typing import TYPE_CHECKING

from crystal_mcp.memory import errors, files, names, provenance
from crystal_mcp.memory.location import ProjectLocation
from crystal_mcp.memory.relevance import RELEVANT, Floor
from crystal_mcp.models import Hit
from crystal_mcp.models.memory import RecallMode, RecallOptions, RecallTask
from crystal_mcp.models.notes import Note
from crystal_mcp.notes import reading
from crystal_mcp.store.conversations import holding
from crystal_mcp.store.db import Connection, column
from crystal_mcp.store.filters import Filters
from crystal_mcp.text.signatures import error_lines, signatures_of

if TYPE_CHECKING:
    from crystal_mcp.search.rank import Ranker

CANDIDATES = 15
MOST_FILES = 10
MOST_OTHER_PROJECTS = 2
FEW_NOTES_ON_A_FILE = 3
"""A file with more notes than this is everyone's file, and alone no reason to recall one."""
LONGEST_GOAL = 8000
SUITED = {"debug": ("fix", "pitfall"), "task": ("decision", "pattern", "pitfall")}
TRUNK = (None, "", "main", "master", "develop", "HEAD")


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
    """An error's paths, ports and ids are left out: as rare words they would outweigh the rest."""
    lines = (" ".join(errors.lasting_words(s)) for s in signatures_of(task.error_signatures))
    return "\n".join([task.goal[:LONGEST_GOAL], *lines]).strip()


def choose(
    db: Connection,
    ranker: "Ranker | None",
    mode: RecallMode,
    task: RecallTask,
    options: RecallOptions,
    where: ProjectLocation,
    session: str | None,
    floor: Floor = RELEVANT,
) -> Chosen:
    """Without a `ranker`, only errors, rare names and files match. Each part is ranked apart."""
    choices: dict[int, Choice] = {}
    own = provenance.own_notes(db, session) if floor.unasked else set()

    def credit(id: int, score: float, reason: str) -> None:
        if id not in own:
            if id not in choices:
                choices[id] = Choice(reading.get(db, id))
            choices[id].add(score, reason)

    signatures = signatures_of([*task.error_signatures, *error_lines(task.goal)])
    same_error = errors.notes_about(db, signatures, where.keys)
    for id in list(same_error)[: options.project_limit + options.global_limit + CANDIDATES]:
        score, likeness = (1, "the same") if same_error[id] else (0.7, "a similar")
        credit(id, score, f"it is about {likeness} error")
    for id, name in names.notes_naming(db, task.goal, where):
        credit(id, 0.3, f"it mentions {name}")
    if ranker:
        for filters, limit in (
            (where.filters("note"), options.project_limit),
            (Filters(kind="note", scope="global"), options.global_limit),
        ):
            allowed = ranker.catalog.passing(db, filters)
            for fit in floor.passing(ranker, allowed, limit + CANDIDATES):
                credit(fit.match.note_id, fit.score, fit.reason)
    paths = list(dict.fromkeys(map(where.relative, task.files_touched + task.related_files)))
    for path in paths[:MOST_FILES]:
        on_file = files.notes_on(db, where, path)
        for id in on_file:
            if id in choices or len(on_file) <= FEW_NOTES_ON_A_FILE:
                credit(id, 0.2, f"it is about {path}")

    project, everywhere, others = [], [], []
    for found in choices.values():
        note = found.note
        if floor.unasked and note.source_type == "extracted-fix" and note.id not in same_error:
            continue  # a fix card is only of use beside its error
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
    conversations = []
    if ranker and options.conversation_limit and where.keys:
        from crystal_mcp.memory import precedents

        # The asking session matches its own task best, and a note tells its story already.
        told = [*provenance.family(db, session), *(c.note.conversation_id for c in project)]
        allowed = ranker.catalog.passing(db, where.filters("conversation"))
        for uid in told:
            if conversation := holding(db, uid):
                allowed &= ranker.catalog.shown_as != conversation
        familiar = _familiar(db, where, task.branch, paths[:MOST_FILES])
        conversations = precedents.find(
            ranker, allowed, signatures, familiar, floor, options.conversation_limit
        )
    return Chosen(
        project,
        _best(everywhere, options.global_limit),
        _best(others, MOST_OTHER_PROJECTS),
        conversations,
    )


def _familiar(
    db: Connection, where: ProjectLocation, branch: str | None, paths: list[str]
) -> set[int]:
    """The conversations on this branch or these files."""
    on_branch = "SELECT conversation_id FROM sessions WHERE branch = ?"
    return {
        *([] if branch in TRUNK else column(db, on_branch, branch)),
        *(touch[0] for path in paths for touch in files.touches(db, where, path)),
    }


def _best(choices: list[Choice], limit: int) -> list[Choice]:
    return sorted(choices, key=lambda choice: (choice.score, choice.note.date), reverse=True)[
        :limit
    ]
