"""Import, start and search speed, beside navcom in the same run. Linux only.

    python -m tests.bench.speed HOME_DIR PEERS_BIN [--model MODEL_DIR]

HOME_DIR is a generated history with its `needles.json`, and is left as it is. PEERS_BIN holds
`navcom`. Everything runs in a scratch home and a private network. Without a model, search is by
keyword alone. Each program searches with its default options.
"""

import argparse
import json
import os
import re
import shutil
import socket
import subprocess
import sys
import time
from functools import partial
from pathlib import Path
from statistics import median, quantiles
from tempfile import TemporaryDirectory
from uuid import uuid4

from crystal_mcp.demo.transcripts import ClaudeSession
from tests.bench.processes import bare_environment, folder_bytes, measure
from tests.stdio import CRYSTAL, Server, wait_until

NAVCOM_VARIABLES = dict.fromkeys(
    ("NAVCOM_NO_DAILY", "NAVCOM_DRY_SCHEDULER", "NAVCOM_NO_SKILLS", "NAVCOM_NO_RETENTION_FIX"), 1
) | {"NAVCOM_ARCHIVE": "off"}
QUERIES = """socket timeout, parse header, thread lock, file not found, encoding error, cache,
    close connection, temporary directory, invalid argument, buffer size, import module, signal,
    test failed, read line, default value, event loop, permission denied, sort key, decimal,
    context manager""".replace("\n   ", "").split(", ")
REPEATS = 5


def enter_private_network():
    if [name for _, name in socket.if_nameindex()] != ["lo"]:
        flags = ["-n"] if os.geteuid() == 0 else ["-r", "-n"]
        os.execvp("unshare", ["unshare", *flags, sys.executable, *sys.orig_argv[1:]])
    subprocess.run(["ip", "link", "set", "lo", "up"], check=True)


def scratch_home(history, home):
    """A copy, which also leaves the files in the page cache for each program alike."""
    shutil.copytree(history, home)
    os.sync()
    return home


def seconds(work):
    start = time.perf_counter()
    work()
    return time.perf_counter() - start


def milliseconds(value):
    return f"{value * 1000:,.0f} ms"


def command_line_figures(env, importing, searching, needles):
    """What every peer can be asked. Returns the first import's time too."""
    home = Path(env["HOME"])
    size_before = folder_bytes(home)
    first = measure(importing, env)
    size = folder_bytes(home) - size_before
    rescans = [measure(importing, env).wall for _ in range(REPEATS)]
    searches = [measure(searching(query), env).wall for query in QUERIES[:REPEATS]]
    outputs = [measure(searching(needle["query"]), env).output for needle in needles]
    ids = [first_session_id(output) for output in outputs]
    ranked_first = sum(id == needle["session_id"] for id, needle in zip(ids, needles, strict=True))
    return first.wall, {
        "Import until searchable, wall": f"{first.wall:.1f} s",
        "Import, CPU": f"{first.cpu:.1f} s",
        "Import, peak memory of all processes": f"{first.peak_bytes / 1e6:.0f} MB",
        "Store": f"{size / 1e6:.0f} MB",
        "Needles ranked first": f"{ranked_first} of {len(needles)}",
        "Rescan with no change": milliseconds(median(rescans)),
        "CLI search": milliseconds(median(searches)),
    }


def first_session_id(output):
    found = re.search(r"[\da-f]{8}(?:-[\da-f]{4}){3}-[\da-f]{12}", output)
    return found and found[0]


def spawn_to_tool_list(env):
    start = time.perf_counter()
    with Server(env=env, cwd=env["HOME"]) as server:
        server.open()
        return time.perf_counter() - start


def append_until_found(server, session):
    def is_found():
        return any(word in hit["snippet"] for hit in server.call("search_knowledge", query=word)[0])

    session.user(f"Where is {(word := uuid4().hex)} set?")
    return seconds(lambda: wait_until(is_found, pause=0.01))


def server_figures(env, empty_home):
    very_first = spawn_to_tool_list(env | {"HOME": str(empty_home)})
    starts = [spawn_to_tool_list(env) for _ in range(REPEATS)]
    session = ClaudeSession(Path(env["HOME"]))
    with Server(env=env, cwd=env["HOME"]) as server:
        server.open()
        append_until_found(server, session)  # waits for the server to finish starting
        appends = [append_until_found(server, session) for _ in range(REPEATS)]
        searches = [seconds(partial(server.search, query)) for query in QUERIES * 3]
    return {
        "Spawn to tools/list, very first": milliseconds(very_first),
        "Spawn to tools/list": milliseconds(median(starts)),
        "Append until found over MCP, median": milliseconds(median(appends)),
        "Append until found over MCP, worst": milliseconds(max(appends)),
        "MCP search, p50": milliseconds(median(searches)),
        "MCP search, p95": milliseconds(quantiles(searches, n=20)[-1]),
    }


def main():
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    for name in ("home", "peers", "--model"):
        parser.add_argument(name, type=lambda text: Path(text).absolute())
    options = parser.parse_args()
    enter_private_network()
    corpus = json.loads((options.home / "needles.json").read_bytes())
    print(f"{corpus['sessions']:,} sessions, {corpus['bytes'] / 1e6:,.0f} MB", end="; ")
    print(f"{os.cpu_count()} cores, load {os.getloadavg()[0]:.1f}", flush=True)

    with TemporaryDirectory() as name:
        scratch, navcom = Path(name), options.peers / "navcom"
        theirs_wall, theirs = command_line_figures(
            bare_environment(scratch_home(options.home, scratch / "navcom"), **NAVCOM_VARIABLES),
            [navcom, "--maintain"],
            lambda query: [navcom, query, "--json"],
            corpus["needles"],
        )
        shutil.rmtree(scratch / "navcom")
        env = bare_environment(
            scratch_home(options.home, scratch / "crystal"),
            CRYSTAL_EMBEDDING_PROVIDER="local" if options.model else "none",
            CRYSTAL_EMBEDDING_MODEL=options.model or "",
        )
        ours_wall, ours = command_line_figures(
            env, [*CRYSTAL, "import"], lambda query: [*CRYSTAL, "search", query], corpus["needles"]
        )
        (scratch / "empty").mkdir()
        ours |= server_figures(env, scratch / "empty")

    print(f"{'':40}{'crystal':>10}{'navcom':>10}")
    for label, value in ours.items():
        print(f"{label:40}{value:>10}{theirs.get(label, ''):>10}")
    print(f"crystal imports {theirs_wall / ours_wall:.1f} times as fast.")


if __name__ == "__main__":
    main()
