"""Commands that run a server."""

import asyncio

import click

from crystal_mcp import channel
from crystal_mcp.config import Config
from crystal_mcp.server import daemon


@click.command()
def mcp() -> None:
    """Serve an agent over standard input and output.

    This is the command to register with a client. It imports and watches by itself.
    """
    from crystal_mcp.server.start import over_stdio

    over_stdio(Config())


@click.group(invoke_without_command=True)
@click.option("-d", "--daemon", "detach", is_flag=True, help="Run in the background.")
@click.pass_context
def serve(context: click.Context, detach: bool) -> None:
    """Keep importing and embedding, with no agent connected."""
    if context.invoked_subcommand:
        return
    if detach:
        pid = asyncio.run(daemon.start_detached(Config()))
        click.echo(f"crystal is serving as process {pid}. Stop it with `crystal serve stop`.")
    else:
        asyncio.run(
            daemon.run(Config(), lambda: click.echo("crystal is serving. Ctrl-C stops it."))
        )


@serve.command()
def stop() -> None:
    """Stop `crystal serve`. Agents' own servers end with their clients."""
    click.echo("Stopped." if asyncio.run(daemon.stop(Config())) else "It was not running.")


@serve.command()
def status() -> None:
    """Say whether a server is running."""
    config = Config()
    if pid := asyncio.run(daemon.pid(config)):
        click.echo(f"crystal is serving as process {pid}.")
    elif pid := asyncio.run(channel.pid_behind(config.folder / channel.LEADER)):
        click.echo(f"`crystal serve` is not running, but an agent's server ({pid}) is watching.")
    else:
        click.echo("No server is running. Start one with `crystal serve -d`.")
