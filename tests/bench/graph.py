"""Counts the graph's frames in Chromium: `python -m tests.bench.graph`."""

import asyncio
import os
from contextlib import closing
from keyword import kwlist
from pathlib import Path
from tempfile import TemporaryDirectory

from crystal_mcp.api import Crystal
from crystal_mcp.config import Config
from crystal_mcp.interfaces.demo.transcripts import ClaudeSession
from crystal_mcp.store.db import connect
from tests.bench import seeding
from tests.bench.histories import COMMON_QUERIES
from tests.helpers.browsing import dashboard

NOTES = 2000
FRAMES = """async () => {
    const start = performance.now();
    let frames = 0;
    for (; performance.now() - start < 2000; frames++) await new Promise(requestAnimationFrame);
    return frames / 2;
}"""


async def fill(home):
    ClaudeSession(home).user(", ".join(COMMON_QUERIES) + " " + " ".join(kwlist)).reply("Noted.")
    async with Crystal(Config()) as crystal:
        await crystal.import_conversations()
    with closing(connect(Config().folder)) as db:
        seeding.seed_notes(db, NOTES)


def count_frames(page):
    page.goto("/graph")
    print(f"Graph, while it settles: {page.evaluate(FRAMES):.0f} frames a second")
    page.wait_for_timeout(5000)
    page.evaluate("""() => {
        const pan = new KeyboardEvent("keydown", {key: "ArrowLeft"});
        const back = new KeyboardEvent("keydown", {key: "ArrowRight"});
        const step = (n) => {
            document.getElementById("canvas").dispatchEvent(n % 2 ? pan : back);
            requestAnimationFrame(() => step(n + 1));
        };
        step(0);
    }""")
    print(f"Graph, while it is panned: {page.evaluate(FRAMES):.0f} frames a second")


def main():
    for name in os.environ.keys() - {"PATH"}:  # the clients' own would lead to real histories
        del os.environ[name]
    with TemporaryDirectory() as home:
        os.environ.update(HOME=home, CRYSTAL_EMBEDDING_PROVIDER="none")
        asyncio.run(fill(Path(home)))
        with dashboard() as page:
            count_frames(page)


if __name__ == "__main__":
    main()
