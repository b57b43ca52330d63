"""Commands for settings and for the shell."""

import click
from click.shell_completion import get_completion_class

from crystal_mcp import settings
from crystal_mcp.api import Crystal
from crystal_mcp.cli.base import notify, operation, present
from crystal_mcp.config import VARIABLES

_key = click.argument(
    "key", shell_complete=lambda _, __, typed: [key for key in VARIABLES if key.startswith(typed)]
)


@click.group(invoke_without_command=True)
@click.pass_context
def config(context: click.Context) -> None:
    """Show and change settings."""
    if not context.invoked_subcommand:
        context.invoke(get)


@config.command()
@operation
async def get(crystal: Crystal) -> None:
    """Show the settings in force."""
    shown = await crystal.settings()
    rows = settings.listed(crystal.config)
    present(shown, lambda terminal: terminal.table("Setting", "Value", "Set by", rows=rows))


@config.command("set")
@_key
@click.argument("value")
@click.option("--confirm", is_flag=True, help="Go ahead even if vectors must be made again.")
@operation
async def set_(crystal: Crystal, key: str, value: str, confirm: bool) -> None:
    """Save a setting. Running servers follow at once."""
    await _change(crystal, key, value, confirm)


@config.command()
@_key
@click.option("--confirm", is_flag=True, help="Go ahead even if vectors must be made again.")
@operation
async def unset(crystal: Crystal, key: str, confirm: bool) -> None:
    """Restore a setting's default."""
    await _change(crystal, key, None, confirm)


async def _change(crystal: Crystal, key: str, value: str | None, confirm: bool) -> None:
    key = settings.known_key(key)
    shown = await crystal.change_settings({key: value}, confirm=confirm)
    present(shown, lambda terminal: terminal.console.print(f"Saved {key}."))
    if override := crystal.config.overrides().get(key):
        notify(f"The variable {override[0]} is set, and wins over the saved value.")


@click.command()
@click.argument("shell", type=click.Choice(["bash", "zsh", "fish"]))
@click.pass_context
def completion(context: click.Context, shell: str) -> None:
    """Print the script that completes commands in a shell.

    For bash, add this to ~/.bashrc:  eval "$(crystal completion bash)"
    """
    script = get_completion_class(shell)
    assert script
    click.echo(script(context.find_root().command, {}, "crystal", "_CRYSTAL_COMPLETE").source())
