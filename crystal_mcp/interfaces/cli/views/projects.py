"""Projects, and which of them are probably one."""

import shlex

from rich.table import Column

from crystal_mcp.interfaces.cli.views.drawing import console, counted, day, facts, plain, table
from crystal_mcp.models.projects import MergeSuggestion, ProjectKey, ProjectSummary

MOST_FOLDERS = 3

_SHARED_WITH = {"private": "your machines", "team": "the team"}


def listed(found: list[ProjectSummary], likely: list[MergeSuggestion]) -> None:
    if not found:
        console.print("There is no project yet. `crystal import` reads your conversations.")
        return
    table(
        Column("Project", overflow="fold"),
        Column("Conversations", justify="right"),
        Column("Notes", justify="right"),
        Column("Active", no_wrap=True),
        Column("Where", overflow="fold"),
        rows=[(p.name, p.conversations, p.notes, day(p.last_active), _where(p)) for p in found],
    )
    if likely:
        console.print()
        suggestions(likely)


def one(project: ProjectSummary) -> None:
    console.print(plain(project.name, "bold"))
    console.print(_counts(project, day(project.last_active)))
    for key in project.keys:
        shared = _SHARED_WITH.get(key.audience)
        console.print()
        console.print(plain(key.key), _counts(key, shared and f"shared with {shared}"), sep="  ")
        for place in filter(None, [key.remote, *key.folders[:MOST_FOLDERS]]):
            console.print(plain(f"  {place}"), soft_wrap=True)
        if len(key.folders) > MOST_FOLDERS:
            console.print(f"  and {len(key.folders) - MOST_FOLDERS} more", style="dim")


def suggestions(likely: list[MergeSuggestion]) -> None:
    if not likely:
        console.print("No two projects look like one.")
    for into in dict.fromkeys(suggestion.into for suggestion in likely):
        parts = [suggestion for suggestion in likely if suggestion.into == into]
        console.print(plain(f"Probably the same project as {into}:", "bold"))
        for part in parts:
            console.print(plain(f"  {part.project}"), plain("; ".join(part.reasons), "dim"))
        names = [*(part.project for part in parts), into]
        dashes = ["--"] if any(name.startswith("-") for name in names) else []
        command = shlex.join(["crystal", "projects", "merge", *dashes, *names])
        console.print(plain(command, "cyan"), soft_wrap=True)


def _counts(of: ProjectSummary | ProjectKey, more: str | None) -> object:
    return facts(counted(of.conversations, "conversation"), counted(of.notes, "note"), more)


def _where(project: ProjectSummary) -> str:
    places = [place for key in project.keys for place in [key.remote, *key.folders[:1]] if place]
    more = len(project.keys) - 1
    where = (places[0] if places else project.id) + (f" (+{more})" if more else "")
    audiences = {key.audience for key in project.keys}
    if audiences == {"nobody"}:
        return where
    return f"{where}, {'partly shared' if 'nobody' in audiences else 'shared'}"
