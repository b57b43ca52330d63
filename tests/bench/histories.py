"""The histories that are imported, and what is asked of each."""

import json
import os
import shutil
import subprocess
import sys
import tarfile
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory

from tests.bench.processes import folder_bytes

COMMON_QUERIES = """socket timeout, parse header, thread lock, file not found, encoding error,
    cache, close connection, temporary directory, invalid argument, buffer size, import module,
    signal, test failed, read line, default value, event loop, permission denied, sort key,
    decimal, context manager""".replace("\n   ", "").split(", ")


@dataclass(frozen=True)
class History:
    folder: Path
    sessions: int
    queries: list[str]
    needles: list[dict]
    """Planted strings, each with its `kind`, its `query` and its `session_id`."""

    @property
    def title(self):
        return f"{self.sessions:,} sessions, {folder_bytes(self.folder) / 1e6:,.0f} MB"

    @contextmanager
    def copied(self):
        """A home of hard links. Its files are in the page cache for each program alike."""

        def link_and_read(source, target):
            os.link(source, target)
            Path(target).read_bytes()

        with TemporaryDirectory(dir=self.folder.parent) as scratch:
            home = shutil.copytree(self.folder, f"{scratch}/home", copy_function=link_and_read)
            os.sync()
            yield Path(home)


@dataclass(frozen=True)
class Library:
    data: Path
    folder: Path
    seed: int

    def generated(self, sessions, variant=0):
        home = self.folder / f"{sessions}-{self.seed + variant}"
        if not (manifest := home / "needles.json").exists():
            generator = [sys.executable, self.data / "tools/make_corpus.py", home]
            size = f"--sessions={sessions}", f"--seed={self.seed + variant}"
            subprocess.run([*generator, *size], check=True, capture_output=True)
        return History(home, sessions, COMMON_QUERIES, json.loads(manifest.read_bytes())["needles"])

    def real(self):
        home, source = self.folder / "real", self.data / "eval/real-sessions"
        if not home.exists():
            with tarfile.open(source / "home.tar.xz") as archive:
                archive.extractall(home, filter="data")
        lines = (source / "queries.jsonl").read_text("utf-8").splitlines()
        queries = [json.loads(line)["text"] for line in lines[::11]]
        return History(home, len(list(home.rglob("*.jsonl"))), queries, [])
