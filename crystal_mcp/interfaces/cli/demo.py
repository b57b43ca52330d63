"""`crystal demo`."""

import asyncio
import os
import sys
from io import TextIOWrapper
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import cast

import click

from crystal_mcp.api import Crystal
from crystal_mcp.config import Config
from crystal_mcp.errors import ModelError
from crystal_mcp.interfaces.cli import views
from crystal_mcp.interfaces.cli.base import notify, progress
from crystal_mcp.interfaces.demo import history, repository
from crystal_mcp.models.memory import AgentTask, Memory, RecallTask

SEARCHES = {
    "an error that only a command's output had": "DuplicatePreparedStatement",
    "in other words than the conversation's": "why was loading inventory slow",
    "in Chinese": "证书过期",
}
LESSON = Memory(
    title="Keep shipping prices in whole cents",
    summary="Shipping prices are stored as whole cents, since the carrier rejects fractions.",
    outcome_type="decision",
    decisions=["Convert to cents once, where a price enters the system"],
)
GOAL = "store shipping prices for a second carrier"


@click.command()
def demo() -> None:
    """Try crystal on an invented history, in a temporary folder."""
    # The one command that draws into a pipe, whose code page on Windows may have no Chinese.
    cast(TextIOWrapper, sys.stdout).reconfigure(errors="replace")
    with TemporaryDirectory(prefix="crystal-demo-") as folder:
        asyncio.run(_tour(Path(folder).resolve()))


async def _tour(folder: Path) -> None:
    home, shop = folder / "home", folder / "shop"
    repository.commit_cart(shop, history.CART_AFTER)
    history.write(home, str(shop))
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
        await _remember(crystal, shop)
    views.console.print("\nNothing was kept. For your own history: crystal import", style="bold")


async def _remember(crystal: Crystal, shop: Path) -> None:
    memory, error = crystal.memory, history.CART_ERROR
    _step(f'fix "{error}"', "found with no model, checked against git")
    views.memory.recall(await memory.fix(error, shop), error)

    repository.commit_cart(shop, history.CART_BEFORE)
    _step(f'fix "{error}"', "after someone reverted the fix")
    views.memory.recall(await memory.fix(error, shop), error)

    _step("write_task_memory", "an agent saves what it learnt", prompt="MCP:")
    receipt = await memory.write("manual", AgentTask("Add shipping", project_dir=str(shop)), LESSON)
    views.console.print(f"Note {receipt.note_id} was {receipt.decision}: {LESSON.title}")
    if (await crystal.status()).vectors.done:
        await crystal.embed()  # as a running server would

    for goal, remark in (GOAL, "what the next agent gets"), ("bake sourdough bread", "or nothing"):
        _step(f"recall {goal}", remark)
        views.memory.recall(await memory.recall(RecallTask(goal, project_dir=str(shop))), goal)


def _step(command: str, remark: str, prompt: str = "$ crystal") -> None:
    views.console.print()
    views.console.print(
        views.plain(f"{prompt} {command}", "bold green") + views.plain(f"  # {remark}", "dim")
    )
