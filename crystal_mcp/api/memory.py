"""The memory loop: recall before a task, and write back after it."""

import asyncio
from dataclasses import replace
from pathlib import Path, PureWindowsPath
from typing import TYPE_CHECKING, Any, TypeVar

from crystal_mcp.api.limits import LONGEST_PAGE, MOST_HITS, bounded
from crystal_mcp.errors import InvalidInput
from crystal_mcp.memory import briefing, location, recall, relevance, why
from crystal_mcp.memory.briefing import Line
from crystal_mcp.memory.location import ProjectLocation
from crystal_mcp.models.hooks import Moment
from crystal_mcp.models.memory import (
    Memory,
    Recall,
    RecallMode,
    RecallOptions,
    RecallTask,
    Receipt,
    Task,
    WriteMode,
)
from crystal_mcp.models.notes import Scope
from crystal_mcp.store.db import Connection
from crystal_mcp.system import caller
from crystal_mcp.text.values import well_formed

if TYPE_CHECKING:
    from crystal_mcp.api import Crystal
    from crystal_mcp.search.rank import Ranker

AnyTask = TypeVar("AnyTask", bound=Task)

GIT_SECONDS = 1.0
LONGEST_ERROR = 2000
LEAST_TOKENS = 200
"""What an empty answer may take, with its warnings."""
MOST_TOKENS = 5000
"""What fits in a tool's result."""
IN_A_HOOK = RecallOptions(project_limit=3, global_limit=1, conversation_limit=2)


class Memories:
    def __init__(self, crystal: "Crystal") -> None:
        self._crystal, self._store = crystal, crystal.store

    async def recall(
        self,
        task: RecallTask,
        mode: RecallMode = "task",
        options: RecallOptions | None = None,
        session: str | None = None,
    ) -> Recall:
        """This project's notes, global ones, then past conversations. `session` is the asker's."""
        if not task.goal.strip():
            raise InvalidInput("Give the task's goal: what you are about to do.")
        options = _within_bounds(options or RecallOptions())
        task = _storable(task)
        task = replace(task, project_dir=await self._folder(task), cwd=None)
        answer = await self._crystal.ask_leader(
            "memory.recall", Recall, task=task, mode=mode, options=options, session=session
        )
        return answer or await self._recall_here(task, mode, options, session)

    async def _recall_here(
        self, task: RecallTask, mode: RecallMode, options: RecallOptions, session: str | None
    ) -> Recall:
        from crystal_mcp.memory import items, validity

        def gather(
            ranker: "Ranker", notices: list[str]
        ) -> tuple[Recall, ProjectLocation, list[validity.Claim]]:
            db = ranker.db
            where = location.locate(db, task.project_key, task.project_dir)
            chosen = recall.choose(db, ranker, mode, task, options, where, session)
            project, everywhere, others = (
                [
                    items.item(db, choice, with_relations=options.include_relations)
                    for choice in part
                ]
                for part in (chosen.project, chosen.everywhere, chosen.other_projects)
            )
            warnings = self._crystal.notices(db) + notices
            if not where.key:
                warnings.append("No project was given. Pass task.project_dir to recall its work.")
            elif not location.has_history(db, where):
                warnings.append(location.NO_HISTORY)
            found = project or everywhere or others or chosen.conversations
            answer = Recall(
                mode,
                where.key,
                "no-project-key" if not where.key else "ok" if found else "no-matches",
                warnings,
                project,
                everywhere,
                others,
                chosen.conversations,
            )
            return answer, where, [items.claim(choice.note) for choice in chosen.project]

        answer, where, claims = await self._crystal.searcher.with_ranker(
            recall.query_of(task), gather
        )
        if claims and where.folder:
            verdicts = await validity.check(Path(where.folder), claims, GIT_SECONDS)
            checked = zip(answer.project_memories, verdicts, strict=True)
            answer.project_memories[:] = [replace(item, validity=v) for item, v in checked]
        return items.within(answer, options.max_tokens)

    async def write(
        self,
        mode: WriteMode,
        task: Task,
        memory: Memory,
        *,
        source_run_key: str | None = None,
        scope: Scope | None = None,
        supersedes: int | None = None,
        session: str | None = None,
    ) -> Receipt:
        """Durable and searchable when it returns. A retry gives the first receipt again."""
        from crystal_mcp.memory import writeback

        task, run_key = _storable(task), source_run_key and well_formed(source_run_key)
        request = await asyncio.to_thread(
            writeback.Request.checked, mode, task, memory, scope, run_key, supersedes
        )
        folder = await self._folder(task)

        def write(db: Connection) -> Receipt:
            where = location.for_writing(db, task.project_key, folder)
            return writeback.write(db, request, where, session)

        return await self._store.write(write)

    async def fix(self, output: str, folder: Path) -> Recall:
        """What solved an error before, from its message or a command's whole output."""
        from crystal_mcp.text.signatures import error_lines

        if not (text := well_formed(output).strip()):
            raise InvalidInput("Give the error, or pipe in the output of the command that failed.")
        errors = error_lines(text) or [text[-LONGEST_ERROR:]]
        task = RecallTask(errors[0], "debug", project_dir=str(folder), error_signatures=errors)
        return await self.recall(task, "debug", RecallOptions(max_tokens=MOST_TOKENS))

    async def why(self, path: Path, limit: int = 10) -> why.Why:
        from crystal_mcp.projects import repository_of

        file, limit = Path(_absolute(str(path))), bounded("limit", limit, 1, LONGEST_PAGE)
        if file.is_dir():
            raise InvalidInput(f"{path} is a folder. Name a file in it.")
        folder = _absolute(str(repository_of(file.parent) or caller.folder() or file.parent))
        return await self._store.read(
            lambda db: why.behind(db, str(file), location.locate(db, None, folder), limit)
        )

    async def advise(self, moment: Moment) -> str:
        """The text for a hook to add, if any. Outside the leader, only errors and names match."""
        if moment.kind == "start":
            lines = await self._store.read(
                lambda db: briefing.brief(db, _around(db, moment), moment.session)
            )
        elif not (query := recall.query_of(task := _task_of(moment))):
            return ""
        elif self._crystal.leading:
            lines = await self._crystal.searcher.with_ranker(
                query, lambda ranker, _: _matches(ranker.db, ranker, task, moment)
            )
        else:
            lines = await self._store.read(_matches, None, task, moment)
        return await self._store.write(briefing.tell, moment, lines) if lines else ""

    async def _folder(self, task: Task) -> str | None:
        """Most clients start the server in the project, which will do if it is a known one."""
        if folder := task.project_dir or task.cwd:
            return _absolute(folder)
        if task.project_key or not caller.folder():
            return None
        here = _absolute(".")
        return here if await self._store.read(location.is_known, here) else None


def _matches(
    db: Connection, ranker: "Ranker | None", task: RecallTask, moment: Moment
) -> list[Line]:
    where = _around(db, moment)
    mode: RecallMode = "debug" if moment.kind == "failure" else "task"
    chosen = recall.choose(
        db, ranker, mode, task, IN_A_HOOK, where, moment.session, relevance.STRONG
    )
    return briefing.matches(db, chosen)


def _task_of(moment: Moment) -> RecallTask:
    from crystal_mcp.text.signatures import error_lines

    if moment.kind == "prompt":
        return RecallTask(moment.text)
    return RecallTask("", error_signatures=error_lines(moment.text))


def _around(db: Connection, moment: Moment) -> ProjectLocation:
    return location.locate(db, None, moment.cwd)


def _storable(task: AnyTask) -> AnyTask:
    def mended(value: Any) -> Any:
        return list(map(mended, value)) if isinstance(value, list) else value and well_formed(value)

    return replace(task, **{name: mended(value) for name, value in vars(task).items()})


def _absolute(folder: str) -> str:
    path = well_formed(folder).replace("\0", "")
    return path if PureWindowsPath(path).is_absolute() else str(caller.absolute(path))


def _within_bounds(options: RecallOptions) -> RecallOptions:
    limits = {
        name: bounded(name, getattr(options, name), 0, MOST_HITS)
        for name in ("project_limit", "global_limit", "conversation_limit")
    }
    tokens = bounded("max_tokens", options.max_tokens, LEAST_TOKENS, MOST_TOKENS)
    return RecallOptions(**limits, include_relations=options.include_relations, max_tokens=tokens)
