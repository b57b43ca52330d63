"""How often recall keeps quiet when it has nothing, and how many right results that costs.

    python -m tests.bench.silence EVAL_DIR WORK_DIR

WORK_DIR is shared with `tests.bench.retrieval`. A result is kept if recall gives it among five,
where a plain search has it among five. The floors were chosen on the tuning half alone.
"""

import argparse
import asyncio
from collections import defaultdict
from pathlib import Path
from statistics import mean

from crystal_mcp.api import Crystal
from crystal_mcp.config import Config
from crystal_mcp.models.memory import RecallOptions, RecallTask
from tests.bench.retrieval import prepare, write_homes

FIVE = RecallOptions(conversation_limit=5, max_tokens=5000)
COLUMNS = ("kept", "none-other-project", "none-same-project")


def half_of(number):
    """Not odd against even, since the kinds of query alternate."""
    return "held-out" if (number + number // 2) % 2 else "tuning"


async def outcomes(config, queries):
    async with Crystal(config) as crystal:
        key = (await crystal.conversations(limit=1)).items[0].project_key
        for number, query in enumerate(queries):
            task = RecallTask(query["text"], project_key=key)
            recalled = (await crystal.memory.recall(task, options=FIVE)).conversations
            if not (relevant := query["relevant"]):
                yield half_of(number), query["category"], not recalled
                continue
            searched = (await crystal.search(query["text"], limit=5)).hits
            if any(hit.conversation_id in relevant for hit in searched):
                kept = any(hit.conversation_id in relevant for hit in recalled)
                yield half_of(number), "kept", kept


async def measure(sets, work):
    results = defaultdict(lambda: defaultdict(list))
    for group, queries in write_homes(sets / "dupbugs", work / "dupbugs").items():
        embedded = await prepare(work / "dupbugs" / group, 1)
        keywords = Config(embedded.folder, {"CRYSTAL_EMBEDDING_PROVIDER": "none"})
        for search, config in ("vectors", embedded), ("keywords", keywords):
            async for half, column, is_right in outcomes(config, queries):
                for part in half, "all":
                    results[search, part][column].append(is_right)
    return results


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("sets", type=Path, metavar="EVAL_DIR")
    parser.add_argument("work", type=Path, metavar="WORK_DIR")
    options = parser.parse_args()
    print(" " * 20 + "".join(f"{column:>22}" for column in COLUMNS))
    for (search, part), row in sorted(asyncio.run(measure(options.sets, options.work)).items()):
        cells = (f"{mean(row[column]):.1%} of {len(row[column])}" for column in COLUMNS)
        print(f"{search:10}{part:10}" + "".join(f"{cell:>22}" for cell in cells))


if __name__ == "__main__":
    main()
