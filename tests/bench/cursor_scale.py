"""Measure the import of generated Cursor databases, and how soon a new message is found.

python tests/bench/cursor_scale.py [GIGABYTES]

It runs at a tenth of the size and then at the whole, each in a scratch home that it deletes.
"""

import asyncio
import json
import os
import random
import subprocess
import sys
import tempfile
import time
import uuid
from contextlib import closing, suppress
from pathlib import Path

import apsw
import psutil

from crystal_mcp.api import Crystal
from crystal_mcp.config import Config
from crystal_mcp.interfaces.leader.watcher import Watcher

PUT = "INSERT INTO cursorDiskKV VALUES (?, ?)"
START = 1_780_000_000_000
LONGEST_CHAT = 0.1
"""The share of the file that one chat takes."""


class Generator:
    """A third of the file is the model's copy of the chats, and a quarter attached context."""

    def __init__(self, db):
        self.db, self.random, self.written = db, random.Random(1), 0
        words = [self.random.randbytes(self.random.randint(1, 5)).hex() for _ in range(30_000)]
        weights = [1 / rank for rank in range(1, len(words) + 1)]
        self.corpus = " ".join(self.random.choices(words, weights, k=2_000_000))

    def text(self, length):
        start = self.random.randrange(len(self.corpus) - length)
        return self.corpus[start : start + length]

    def new_id(self):
        return str(uuid.UUID(int=self.random.getrandbits(128)))

    def put(self, key, value):
        self.db.execute(PUT, (key, data := json.dumps(value)))
        self.written += len(data)

    def bubble(self, chat, number):
        bubble = {"type": 2, "text": "", "createdAt": START + number, "context": self.text(2000)}
        if number % 12 == 0:
            bubble |= {"type": 1, "text": self.text(200)}
        elif number % 2:
            bubble["text"] = self.text(600)
        else:
            bubble["toolFormerData"] = {
                "name": "run_terminal_command_v2",
                "params": json.dumps({"command": self.text(60)}),
                "result": json.dumps({"output": self.text(5000)}),
            }
        self.put(f"bubbleId:{chat}:{(id := self.new_id())}", bubble)
        self.put(f"agentKv:blob:{self.new_id()}", self.text(2500))
        return {"bubbleId": id, "type": bubble["type"]}

    def chat(self, size):
        id, end, headers = self.new_id(), self.written + size, []
        with self.db:
            while self.written < end:
                headers.append(self.bubble(id, len(headers)))
            folder = {"uri": {"scheme": "file", "path": f"/work/p{self.random.randrange(40)}"}}
            composer = {
                "name": self.text(30),
                "createdAt": START,
                "workspaceIdentifier": folder,
                "conversationState": self.text(20_000),
                "fullConversationHeadersOnly": headers,
            }
            self.put(f"composerData:{id}", composer)
        return id


def generate(db, size):
    """Returns the ids of an ordinary chat and of the longest."""
    db.execute("CREATE TABLE ItemTable (key TEXT UNIQUE ON CONFLICT REPLACE, value BLOB)")
    db.execute("CREATE TABLE cursorDiskKV (key TEXT UNIQUE ON CONFLICT REPLACE, value BLOB)")
    db.execute("PRAGMA journal_mode = off; PRAGMA synchronous = off").fetchall()
    generator = Generator(db)
    chats = generator.chat(700_000), generator.chat(size * LONGEST_CHAT)
    while db.pragma("page_count") * db.pragma("page_size") < size:
        generator.chat(generator.random.randint(50_000, 1_400_000))
    db.pragma("journal_mode", "wal")
    return chats


def timed_import(environ):
    """Wall seconds, CPU seconds, and the peak of all processes' resident megabytes together."""
    start, peak, cpu = time.perf_counter(), 0, {}
    command = [sys.executable, "-m", "crystal_mcp", "import"]
    process = psutil.Popen(command, env=environ, stdout=subprocess.DEVNULL)
    while process.poll() is None:
        with suppress(psutil.Error):
            family = [process, *process.children(recursive=True)]
            peak = max(peak, sum(member.memory_info().rss for member in family))
            cpu |= {member.pid: sum(member.cpu_times()[:2]) for member in family}
        time.sleep(0.05)
    assert process.returncode == 0
    return time.perf_counter() - start, sum(cpu.values()), peak / 1e6


def add_prompt(db, chat, text):
    key = f"composerData:{chat}"
    composer = json.loads(db.execute("SELECT value FROM cursorDiskKV WHERE key = ?", (key,)).get)
    composer["fullConversationHeadersOnly"].append({"bubbleId": text, "type": 1})
    with db:
        db.execute(PUT, (f"bubbleId:{chat}:{text}", json.dumps({"type": 1, "text": text})))
        db.execute(PUT, (key, json.dumps(composer)))


async def watch(db, chats):
    async with Crystal(Config()) as crystal:
        watcher = Watcher(crystal)
        task = asyncio.create_task(watcher.run())
        await watcher.caught_up.wait()
        start = time.process_time()
        await crystal.import_conversations()
        print(f"  a server's rescan, unchanged: {time.process_time() - start:.3f} s of CPU")
        for chat, kind in zip(chats, ("an ordinary", "the longest"), strict=True):
            waits = []
            for word in ("aardvark", "bandicoot", "capybara"):
                add_prompt(db, chat, needle := word + kind[-4:])
                start = time.perf_counter()
                while not (await crystal.search(needle)).hits:
                    await asyncio.sleep(0.05)
                waits.append(f"{time.perf_counter() - start:.2f}")
            print(f"  a new message in {kind} chat is found after: {', '.join(waits)} s")
        task.cancel()
        await asyncio.wait([task])


def measure(gigabytes):
    with tempfile.TemporaryDirectory() as home:
        environ = {name: os.environ[name] for name in ("PATH", "SYSTEMROOT") if name in os.environ}
        environ |= {"HOME": home, "USERPROFILE": home, "CRYSTAL_DATA_DIR": f"{home}/data"}
        os.environ.clear()
        os.environ.update(environ, CRYSTAL_EMBEDDING_PROVIDER="none")
        state = Path(home, ".config/Cursor/User/globalStorage/state.vscdb")
        state.parent.mkdir(parents=True)
        with closing(apsw.Connection(str(state))) as db:
            chats = generate(db, gigabytes * 1e9)
            count = "SELECT count(*) FROM cursorDiskKV WHERE key GLOB 'composerData:*'"
            print(f"{state.stat().st_size / 1e9:.2f} GB, {db.execute(count).get} chats")
            wall, cpu, peak = timed_import(os.environ)
            print(f"  import: {wall:.1f} s, {cpu:.1f} s of CPU, {peak:.0f} MB in all processes")
            print(f"  `crystal import`, unchanged: {timed_import(os.environ)[1]:.2f} s of CPU")
            asyncio.run(watch(db, chats))
    return wall, cpu


if __name__ == "__main__":
    size = float(sys.argv[1]) if len(sys.argv) > 1 else 2
    small, large = measure(size / 10), measure(size)
    wall, cpu = (after / before for before, after in zip(small, large, strict=True))
    print(f"Ten times the input takes {wall:.1f} times as long, and {cpu:.1f} times the CPU.")
