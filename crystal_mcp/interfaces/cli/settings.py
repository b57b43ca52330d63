"""Commands for settings and for the shell."""

import click
from click.shell_completion import get_completion_class

from crystal_mcp.api import Crystal, settings
from crystal_mcp.config import VARIABLES
from crystal_mcp.interfaces.cli.base import (
    can_ask,
    interruptible,
    notify,
    operation,
    present,
    present_line,
)

_key = click.argument(
    "key", shell_complete=lambda _, __, typed: [key for key in VARIABLES if key.startswith(typed)]
)
_confirm = click.option("--confirm", is_flag=True, help="Go ahead despite a warning.")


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
    rows = settings.listed(shown)
    present(shown, lambda views: views.table("Setting", "Value", "Set by", rows=rows))


@config.command("set")
@_key
@click.argument("value", required=False)
@_confirm
@operation
async def set_(crystal: Crystal, key: str, value: str | None, confirm: bool) -> None:
    """Save a setting. Running servers follow at once.

    Without VALUE it is asked for, which keeps a key out of the shell's history.
    """
    if value is None:
        with interruptible():
            value = click.prompt(settings.known_key(key), hide_input="key" in key.lower(), err=True)
    await _change(crystal, key, value, confirm)
    if settings.known_key(key) == "excludedProjects" and can_ask():
        await _offer_to_forget(crystal)


@config.command()
@_key
@_confirm
@operation
async def unset(crystal: Crystal, key: str, confirm: bool) -> None:
    """Restore a setting's default."""
    await _change(crystal, key, None, confirm)


@config.command()
@operation
async def test(crystal: Crystal) -> None:
    """Try the language model and the embedder, and say what is wrong."""
    check = await crystal.test_models()
    parts = {"Language model": check.llm, "Embedder": check.embedding}
    present_line(check, "\n".join(f"{name}: {p.response or p.error}" for name, p in parts.items()))
    if check.error:
        raise click.ClickException(check.error)


async def _change(crystal: Crystal, key: str, value: str | None, confirm: bool) -> None:
    notices = await crystal.change_settings({key: value}, confirm=confirm)
    present_line(await crystal.settings(), f"Saved {settings.known_key(key)}.")
    for notice in notices:
        notify(notice)


async def _offer_to_forget(crystal: Crystal) -> None:
    if not any((await crystal.settings())["excludedButStored"].values()):
        return
    with interruptible():
        is_wanted = click.confirm("Forget them now?", err=True)
    if is_wanted:
        from crystal_mcp.interfaces.cli import forgetting

        await forgetting.carry_out(crystal, await crystal.would_forget(excluded=True))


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
