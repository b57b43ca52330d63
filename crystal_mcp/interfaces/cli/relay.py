"""The leader's part in a hook, a search or a rescan that a thin client hands over.

It runs the code that the caller would have run, which it has loaded already. It declines
whatever could come out differently here, and the caller then does the work itself.
"""

import inspect
from collections.abc import Mapping

import click

from crystal_mcp.api import Crystal
from crystal_mcp.config import PREFIX, VARIABLES, Config
from crystal_mcp.errors import CrystalError
from crystal_mcp.interfaces.cli.base import Printed, collected_output, error_line
from crystal_mcp.interfaces.cli.importing import import_
from crystal_mcp.interfaces.cli.searching import search
from crystal_mcp.interfaces.clients import hook
from crystal_mcp.sources import enabled_sources
from crystal_mcp.system.channel import Operation

COMMANDS = {"search": search, "import": import_}
# They give `~` and dates their meaning.
_MUST_MATCH = ("HOME", "USERPROFILE", "TZ")
_CHANGE_THE_DRAWING = {"NO_COLOR", "FORCE_COLOR", "TTY_COMPATIBLE"}


def operations(crystal: Crystal) -> dict[str, Operation]:
    async def answer_hook(event: str) -> str:
        return await hook.reply(event, crystal.memory.advise)

    async def run_command(
        arguments: list[str], variables: dict[str, str], columns: int = 0
    ) -> Printed | None:
        name, *rest = arguments
        if {"-h", "--help"} & set(rest) or not _acts_alike(name, crystal.config, variables):
            return None
        if columns and not _is_ordinary_terminal(variables):
            return None
        return await _run(crystal, COMMANDS[name], rest, columns)

    return {"hook": answer_hook, "command": run_command}


async def _run(
    crystal: Crystal, command: click.Command, arguments: list[str], columns: int
) -> Printed | None:
    with collected_output() as printed:
        try:
            context = command.make_context(command.name, arguments, help_option_names=[])
        except click.ClickException:
            return None
        options = context.params
        printed.columns = 0 if context.meta.get("json") else columns
        reads_stdin = options.get("query") in ((), ("-",))
        if reads_stdin or options.get("path"):
            return None
        assert command.callback
        try:
            await inspect.unwrap(command.callback)(crystal, **options)
        except (CrystalError, OSError) as error:
            printed.stderr += error_line(error) + "\n"
            printed.exit_code = 1
    return printed


def _is_ordinary_terminal(variables: Mapping[str, str]) -> bool:
    is_dumb = variables.get("TERM", "").lower() in ("dumb", "unknown")
    return not (is_dumb or _CHANGE_THE_DRAWING & variables.keys())


def _acts_alike(command: str, ours: Config, variables: Mapping[str, str]) -> bool:
    """Whether the command would do the same with the caller's variables as with the leader's."""
    if any(variables.get(name) != ours.environ.get(name) for name in _MUST_MATCH):
        return False
    if variables.get(PREFIX + VARIABLES["excludedProjects"]):
        return False
    if command != "import":
        return True
    theirs = Config(ours.folder, variables)
    # Such a variable may hold a path that is relative to its own process.
    overridden = {*ours.overrides(), *theirs.overrides()}
    if any(key.startswith(("sourceFolders", "excludedProjects")) for key in overridden):
        return False
    places = list(enabled_sources(theirs))
    are_absolute = all(path.is_absolute() for _, paths in places for path in paths)
    return are_absolute and places == list(enabled_sources(ours))
