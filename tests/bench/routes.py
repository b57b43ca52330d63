"""How long each read route and each page takes, from a real `crystal serve`.

    python -m tests.bench.routes DATA_DIR [PAGE_URL ...] [--model FOLDER]

DATA_DIR is filled up to 10,000 notes, so give a scratch store. A URL may hold {note} or
{conversation}, which is the longest of the latest hundred.
"""

import argparse
import asyncio
import random
import subprocess
import time
from contextlib import closing
from pathlib import Path
from statistics import median, quantiles
from tempfile import TemporaryDirectory

import psutil

from crystal_mcp import times
from crystal_mcp.config import Config
from crystal_mcp.dashboard.rest.table import ROUTES
from crystal_mcp.models.notes import Content, Origin
from crystal_mcp.notes import relations, writing
from crystal_mcp.server import daemon
from crystal_mcp.store.db import connect, one, transaction
from tests.bench.processes import bare_environment
from tests.served import client_of
from tests.stdio import CRYSTAL

NOTES = 10_000
WORDS = "cache timeout retry index schema deploy token queue socket parser lock build".split()
QUERIES = {
    "/search": ["?q=connection+timeout+retry"],
    "/notes": ["", "?tag=cache", "?search=socket"],
    "/conversations/{id}": ["", "?limit=50"],
    "/relations/graph": ["", "?project=project-0"],
}


def seed(folder):
    chance = random.Random(1)
    with closing(connect(folder)) as db, transaction(db, write=True):
        for number in range(one(db, "SELECT count(*) FROM notes"), NOTES):
            title, summary = (" ".join(chance.choices(WORDS, k=k)) for k in (6, 60))
            content = Content(title=title, summary=summary, tags=chance.sample(WORDS, 3))
            project = f"project-{number % 5}"
            origin = Origin(source_type="manual-note", at=times.now(), project_name=project)
            id = writing.create(db, content, origin)
            relations.add(db, id, id - 5 * chance.randint(1, 20), "EXTENDS", 0.8, None, "llm")


def read_routes():
    for route in ROUTES:
        if route.method == "GET" and not route.is_stream:
            id = "{conversation}" if "conversation" in route.path else "{note}"
            for query in QUERIES.get(route.path, [""]):
                yield "/api" + route.path.replace("{id}", id) + query


async def measure(folder, server, urls, rounds):
    dashboard, _ = await daemon.entrance(Config(folder, {}))
    async with client_of(dashboard.port, folder) as http:
        latest = (await http.get("/api/conversations?limit=100")).json()["data"]["items"]
        longest = max(latest, key=lambda conversation: conversation["message_count"])
        print(f"{'p50 ms':>8}{'p95 ms':>8}{'CPU ms':>8}  status")
        for url in urls:
            filled = url.format(note=NOTES // 2, conversation=longest["id"])
            status = (await http.get(filled)).status_code
            cpu, taken = sum(server.cpu_times()[:2]), []
            for _ in range(rounds):
                start = time.perf_counter()
                await http.get(filled)
                taken.append((time.perf_counter() - start) * 1000)
            cpu = (sum(server.cpu_times()[:2]) - cpu) * 1000 / rounds
            p95 = quantiles(taken, n=20, method="inclusive")[-1]
            print(f"{median(taken):8.1f}{p95:8.1f}{cpu:8.1f}  {status} {url}", flush=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=lambda text: Path(text).absolute())
    parser.add_argument("pages", nargs="*")
    parser.add_argument("--model", help="The embedding model's folder. Without it, keywords only.")
    parser.add_argument("--rounds", type=int, default=20)
    given = parser.parse_args()
    seed(given.folder)
    with TemporaryDirectory() as home:
        env = bare_environment(home, CRYSTAL_DATA_DIR=given.folder, CRYSTAL_PORT=0)
        if given.model:
            env["CRYSTAL_EMBEDDING_MODEL"] = given.model
        else:
            env["CRYSTAL_EMBEDDING_PROVIDER"] = "none"
        with psutil.Popen([*CRYSTAL, "serve"], env=env, stdout=subprocess.DEVNULL) as server:
            try:
                urls = [*read_routes(), *given.pages]
                asyncio.run(measure(given.folder, server, urls, given.rounds))
            finally:
                server.terminate()


if __name__ == "__main__":
    main()
