"""Commands that list, rename, merge and split projects."""

import click

from crystal_mcp.api import Crystal
from crystal_mcp.interfaces.cli.base import (
    for_people,
    json_option,
    operation,
    present,
    present_line,
)


@click.group(invoke_without_command=True)
@json_option
@click.pass_context
def projects(context: click.Context) -> None:
    """List, rename, merge and split projects.

    Give a project by its name, a key or a folder, such as . for this one.
    """
    if not context.invoked_subcommand:
        context.invoke(list_)


@projects.command("list")
@operation
async def list_(crystal: Crystal) -> None:
    """List the projects, the most recently active first."""
    found = await crystal.projects.all()
    likely = await crystal.projects.suggestions() if for_people() else []
    present(found, lambda views: views.projects.listed(found, likely))


@projects.command()
@click.argument("project", default=".")
@operation
async def show(crystal: Crystal, project: str) -> None:
    """Show a project's keys, with their remotes, folders and sharing."""
    found = await crystal.projects.get(project)
    present(found, lambda views: views.projects.one(found))


@projects.command()
@operation
async def suggest(crystal: Crystal) -> None:
    """List the projects that are probably one, with the reasons."""
    likely = await crystal.projects.suggestions()
    present(likely, lambda views: views.projects.suggestions(likely))


@projects.command()
@click.argument("project")
@click.argument("name")
@operation
async def rename(crystal: Crystal, project: str, name: str) -> None:
    """Give a project another name."""
    renamed = await crystal.projects.rename(project, name)
    present_line(renamed, f"The project is now called {renamed.name}.")


@projects.command()
@click.argument("merged", metavar="PROJECT...", nargs=-1, required=True)
@click.argument("into")
@operation
async def merge(crystal: Crystal, merged: tuple[str, ...], into: str) -> None:
    """Make projects a part of the last one named.

    Nothing is shared that was not, and `crystal projects split` undoes it.
    """
    whole = await crystal.projects.merge(merged, into)
    present(whole, lambda views: views.projects.one(whole))


@projects.command()
@click.argument("parts", metavar="KEY_OR_FOLDER...", nargs=-1, required=True)
@operation
async def split(crystal: Crystal, parts: tuple[str, ...]) -> None:
    """Make a project of their own of some of a project's keys.

    `crystal projects show PROJECT` lists them.
    """
    found = await crystal.projects.split(parts)
    present(found, lambda views: views.projects.listed(found, []))
