"""The speed of recall, writeback and the hook, on a large history with many notes.

    python -m tests.bench.memory HOME_DIR WORK_DIR MODEL_DIR [--notes 10000]

The store is kept in WORK_DIR. Its notes and vectors are generated; queries use the real model.
The project asked about is the largest, and stands in a real git repository.
"""

import argparse
import json
import os
import resource
import subprocess
import time
from contextlib import closing
from dataclasses import asdict
from functools import partial
from itertools import islice
from pathlib import Path
from statistics import median, quantiles
from uuid import uuid4

import psutil

from crystal_mcp import projects
from crystal_mcp.notes import reading
from crystal_mcp.processes import channel
from crystal_mcp.store.db import column, connect, one
from tests.bench import seeding
from tests.bench.processes import bare_environment
from tests.stdio import CRYSTAL, Server, wait_until

CALLS = 40
HOOKS = 9


def repository(folder, env):
    for name in seeding.FILES:
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(f"NAME = {name!r}\n" * 100)
    git = ["git", "-c", "user.name=Dev", "-c", "user.email=dev@example.com"]
    for command in ["init"], ["add", "."], ["commit", "-m", "Start"]:
        subprocess.run([*git, *command], cwd=folder, env=env, check=True, capture_output=True)


def prepare(options, env, project):
    """Returns fixes of the project to ask about, and new memories to write."""
    if is_new := not project.exists():
        importing = env | {"HOME": str(options.home)}
        subprocess.run([*CRYSTAL, "import"], env=importing, check=True, capture_output=True)
        repository(project, env)
    with closing(connect(options.work / "data")) as db:
        key = one(db, "SELECT project_key FROM sessions GROUP BY 1 ORDER BY count(*) DESC LIMIT 1")
        if is_new:
            seeding.seed_notes(db, options.notes)
            seeding.seed_vectors(db, str(options.model))
            alias = projects.identify(str(project)).key
            db.execute("INSERT INTO project_aliases VALUES (?, ?)", (alias, key))
        fixes = """SELECT id FROM notes WHERE project_key = ? AND scope = 'project'
            AND id IN (SELECT note_id FROM note_signatures) ORDER BY id LIMIT ?"""
        asked = [reading.get(db, id) for id in column(db, fixes, key, CALLS)]
        return asked, list(islice(seeding.memories(db, uuid4().int), CALLS))


def report(name, calls, processes=()):
    """Each call says whether it got what it asked for. CPU time includes that of `processes`."""

    def cpu():
        children = resource.getrusage(resource.RUSAGE_CHILDREN)
        return sum(children[:2]) + sum(sum(p.cpu_times()[:4]) for p in processes)

    walls, answered, before = [], 0, cpu()
    for call in calls:
        start = time.perf_counter()
        answered += bool(call())
        walls.append((time.perf_counter() - start) * 1000)
    figures = median(walls), quantiles(walls, n=10)[-1], (cpu() - before) * 1000 / len(walls)
    print(f"{name:32}{''.join(f'{v:9.0f}' for v in figures)}{answered:7} of {len(walls)}")


def hooks(state, env, project, asked, processes=()):
    def hook(event):
        event = json.dumps(event | {"session_id": uuid4().hex, "cwd": str(project)}).encode()
        return subprocess.run([*CRYSTAL, "hook"], input=event, env=env, capture_output=True).stdout

    events = {
        "SessionStart": lambda _: {},
        "UserPromptSubmit": lambda note: {"prompt": f"{note.title}\n{note.error_signatures[0]}"},
        "PostToolUseFailure": lambda note: {
            "tool_input": {"command": "make"},
            "error": note.error_signatures[0],
        },
    }
    for name, fields in events.items():
        calls = [partial(hook, {"hook_event_name": name} | fields(note)) for note in asked[:HOOKS]]
        report(f"{name}, {state}", calls, processes)


def over_mcp(server, project, asked, unwritten):
    def recall(mode, **task):
        task |= {"project_dir": str(project)}
        return server.call("recall_for_task", mode=mode, task=task)[0]["project_memories"]

    def by_goal(note):
        return recall("task", goal=f"{note.title} {note.root_cause}")

    def by_error(note):
        given = {"error_signatures": note.error_signatures, "files_touched": note.files_touched}
        return recall("debug", goal=note.title, **given)

    def write(memory):
        task = {"goal": memory.title, "project_dir": str(project)}
        arguments = {"mode": "auto", "source_run_key": "bench", "memory": asdict(memory)}
        return server.call("write_task_memory", task=task, **arguments)[0]["note_id"]

    by_error(asked[0])
    write(unwritten[0])
    for name, call, items in (
        ("Recall by goal", by_goal, asked),
        ("Recall by error and files", by_error, asked),
        ("Write", write, unwritten[1:]),
    ):
        report(name, [partial(call, item) for item in items], [psutil.Process(server.process.pid)])


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    for name in "home", "work", "model":
        parser.add_argument(name, type=lambda text: Path(text).resolve())
    parser.add_argument("--notes", type=int, default=10_000)
    options = parser.parse_args()
    data, home, project = (options.work / name for name in ("data", "home", "project"))
    home.mkdir(parents=True, exist_ok=True)
    env = bare_environment(home, CRYSTAL_DATA_DIR=data, CRYSTAL_EMBEDDING_MODEL=options.model)
    asked, unwritten = prepare(options, env, project)
    print(f"Load average {os.getloadavg()[0]:.1f} on {os.cpu_count()} cores")
    print(f"{'ms':32}{'p50':>9}{'p90':>9}{'mean CPU':>9}    answered")
    hooks("no server", env, project, asked)
    with Server(env=env, cwd=home) as server:
        server.open()
        wait_until((data / channel.LEADER).exists)
        over_mcp(server, project, asked, unwritten)
        hooks("server", env, project, asked, [psutil.Process(server.process.pid)])


if __name__ == "__main__":
    main()
