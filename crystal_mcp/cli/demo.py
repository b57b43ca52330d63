"""`crystal demo`."""

import asyncio
import os
from pathlib import Path
from tempfile import TemporaryDirectory

import click

from crystal_mcp.api import Crystal
from crystal_mcp.cli import views
from crystal_mcp.cli.base import notify, progress
from crystal_mcp.config import Config
from crystal_mcp.demo import history
from crystal_mcp.errors import ModelError

SEARCHES = {
    "an error that only a command's output had": "DuplicatePreparedStatement",
    "in other words than the conversation's": "why was loading inventory slow",
    "in Chinese": "证书过期",
}


@click.command()
def demo() -> None:
    """Try crystal on an invented history, in a temporary folder."""
    with TemporaryDirectory(prefix="crystal-demo-") as folder:
        asyncio.run(_tour(Path(folder)))


async def _tour(folder: Path) -> None:
    history.write(home := folder / "home")
    # Only where the model comes from is taken from the user's environment.
    environ = {
        name: value
        for name, value in os.environ.items()
        if name in ("HF_ENDPOINT", "HF_HUB_OFFLINE")
    }
    async with Crystal(Config(folder / "data", environ)) as crystal:
        _step("import", "five invented conversations from Claude Code and Codex")
        views.archive.import_report(await crystal.import_conversations(home))

        _step("embed", "fetches a 23 MB model, to search by meaning too")
        try:
            with progress("Embedding"):
                views.console.print(f"{(await crystal.embed()).done} passages have vectors.")
        except ModelError as error:
            notify(str(error))

        _step("conversations", "from every tool, in one list")
        views.archive.conversations(await crystal.conversations())

        found = []
        for remark, query in SEARCHES.items():
            _step(f"search {query}", remark)
            found += (hits := (await crystal.search(query, limit=1)).hits)
            views.archive.hits(hits, query)

        id = found[0].conversation_id or ""
        _step(f"show {id[:8]}", "the database password was never stored")
        views.archive.transcript(await crystal.conversation(id), full=False)
    views.console.print("\nNothing was kept. For your own history: crystal import", style="bold")


def _step(command: str, remark: str) -> None:
    views.console.print()
    views.console.print(
        views.plain(f"$ crystal {command}", "bold green") + views.plain(f"  # {remark}", "dim")
    )
