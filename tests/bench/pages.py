"""Times every page, and the graph's frames: `python -m tests.bench.pages HOME DATA_FOLDER`.

HOME is a generated corpus. The data folder is filled once, with it and with 10,000 notes.
"""

import asyncio
import os
import random
import sys
import time
from pathlib import Path
from statistics import median, quantiles
from tempfile import TemporaryDirectory

import httpx

from crystal_mcp.api import Crystal
from crystal_mcp.config import Config
from crystal_mcp.dashboard.access import Access
from crystal_mcp.demo.transcripts import ClaudeSession
from crystal_mcp.models.notes import Content, Origin
from crystal_mcp.notes import relations, writing
from crystal_mcp.store.filters import OUTCOMES
from tests.browsing import dashboard

NOTES, ROUNDS = 10_000, 25
WORDS = "cache retry timeout index pool lock queue token schema build deploy parser socket".split()
FRAMES = """async () => {
    const start = performance.now();
    let frames = 0;
    for (; performance.now() - start < 2000; frames++) await new Promise(requestAnimationFrame);
    return frames / 2;
}"""


def add_notes(db):
    chance = random.Random(0)
    ids = []
    for number in range(NOTES):
        content = Content(
            title=" ".join(chance.sample(WORDS, 5)),
            summary=" ".join(chance.choices(WORDS, k=80)),
            outcome_type=chance.choice(OUTCOMES),
            tags=[chance.choice(WORDS), f"topic-{number % 300}"],
        )
        project = f"project-{number // 500}"
        origin = Origin(
            source_type="manual-note",
            at=1_790_000_000_000 + number,
            project_key=project,
            project_name=project,
        )
        ids.append(writing.create(db, content, origin))
        for other in chance.choices(ids[-30:], k=chance.randrange(4)):
            if other != ids[-1]:
                relations.add(db, ids[-1], other, chance.choice(relations.TYPES), 0.8, None, "llm")


async def fill():
    async with Crystal(Config()) as crystal:
        await crystal.import_conversations()
        if (await crystal.notes.page()).total < NOTES:
            await crystal.store.write(add_notes)
        with TemporaryDirectory() as folder:
            for name, turns in ("short", 15), ("long", 1250):
                session = ClaudeSession(Path(folder), name)
                for turn in range(turns):
                    session.user(f"Question {turn}").shell("make", "ok").reply(f"Answer {turn}")
            await crystal.import_conversations(Path(folder))
        listed = (await crystal.conversations(limit=ROUNDS)).items
        return [f"/conversations/{conversation.id}" for conversation in listed]


def time_pages(client, conversations):
    chance = random.Random(1)
    paths = """/ /conversations /conversations/short /conversations/long
        /conversations/long?at=4000 /notes /notes?kind=fix /notes?q=lock /notes/5000
        /notes/5000/edit /notes/5000/link /graph /graph?project=project-3 /settings"""
    series = {path: [path] * ROUNDS for path in paths.split()}
    series["/conversations/ID"] = conversations
    series["/search?q=WORDS"] = [
        f"/search?q={'+'.join(chance.sample(WORDS, 2))}" for _ in range(ROUNDS)
    ]
    print("| Page | Median, ms | p95, ms |\n|---|---|---|")
    for name, addresses in series.items():
        taken = []
        for address in [addresses[0], *addresses]:
            start = time.perf_counter()
            client.get(address).raise_for_status()
            taken.append((time.perf_counter() - start) * 1000)
        p95 = quantiles(taken[1:], n=20, method="inclusive")[-1]
        print(f"| `{name}` | {median(taken[1:]):.0f} | {p95:.0f} |")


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


def main(home, data):
    for name in os.environ.keys() - {"PATH"}:  # the clients' own would lead to real histories
        del os.environ[name]
    os.environ.update(HOME=home, CRYSTAL_DATA_DIR=data, CRYSTAL_EMBEDDING_PROVIDER="none")
    conversations = asyncio.run(fill())
    with dashboard() as page:
        address = page.url.replace("crystal.localhost", "127.0.0.1")
        page.goto("/settings")  # Home would poll during the timing
        bearer = {"authorization": f"Bearer {Access(Path(data)).secret('token')}"}
        with httpx.Client(base_url=address, headers=bearer, trust_env=False) as client:
            time_pages(client, conversations)
        count_frames(page)


if __name__ == "__main__":
    main(*sys.argv[1:])
