"""Whether a pasted error opens at its own text, for error lines drawn from real tool output.

    python -m tests.bench.pasted_errors EVAL_DIR WORK_DIR [--seed 1]

It shares the store of the real sessions with `tests.bench.retrieval`.
"""

import argparse
import asyncio
import random
import re
import time
from collections import defaultdict
from pathlib import Path

from crystal_mcp.api import Crystal
from crystal_mcp.store.encoding import unpack
from tests.bench.retrieval import prepare, write_homes

# Not the product's idea of an error line, which would hide those that it fails to recognise.
ERROR = re.compile(
    r"(?i)\b(?:error|fatal|panic|fail(?:ed|ure)?|cannot|unable|denied|refused|undefined|invalid"
    r"|not found|no such|does not exist|timed out|unexpected)\b"
)
BANDS = {"rare": range(1, 3), "recurring": range(3, 11), "common": range(11, 10**9)}
"""By the number of conversations that have the line."""


def error_lines(db):
    """The conversations that have each error line in the output of a command or a failed call."""
    select = """SELECT s.conversation_id, body FROM messages JOIN sessions s ON s.id = session_id
        WHERE role = 'tool_result' AND hidden IS NULL AND (failed OR action = 'shell')"""
    holders = defaultdict(set)
    for conversation, body in db.execute(select):
        for line in map(str.strip, unpack(body).splitlines()):
            if 12 <= len(line) <= 1000 and ERROR.search(line):
                holders[line].add(conversation)
    return holders


def draw(holders, seed, count):
    """A third from each band. Where the commoner bands run out, rare lines fill up."""
    chance, drawn = random.Random(seed), {}
    for band, sizes in reversed(BANDS.items()):
        lines = sorted(line for line in holders if len(holders[line]) in sizes)
        wanted = count - sum(map(len, drawn.values())) if band == "rare" else count // 3
        drawn[band] = chance.sample(lines, min(wanted, len(lines)))
    return drawn


async def opens_at(crystal, line):
    hits = (await crystal.search(line)).hits
    first = next((hit for hit in hits if hit.kind == "conversation"), None)
    if not first:
        return False
    session = first.subagent_id or first.conversation_id
    [message] = (await crystal.conversation(session, position=first.position, limit=1)).messages
    return line in message.content or " ".join(line.split())[:200] in first.snippet


async def measure(config, seed, count):
    async with Crystal(config) as crystal:
        drawn = draw(await crystal.store.read(error_lines), seed, count)
        await crystal.search("warm up")
        for band, lines in drawn.items():
            started = time.process_time()
            missed = [line for line in lines if not await opens_at(crystal, line)]
            each = 1000 * (time.process_time() - started) / len(lines)
            print(f"{band}: {len(lines) - len(missed)} of {len(lines)}, {each:.0f} ms of CPU each")
            for line in missed:
                print(f"  missed {line[:200]!r}")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("sets", type=Path, metavar="EVAL_DIR")
    parser.add_argument("work", type=Path, metavar="WORK_DIR")
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--lines", type=int, default=200)
    options = parser.parse_args()
    work = options.work / "real-sessions"
    write_homes(options.sets / "real-sessions", work)
    config = asyncio.run(prepare(work / "all", 1))
    asyncio.run(measure(config, options.seed, options.lines))


if __name__ == "__main__":
    main()
