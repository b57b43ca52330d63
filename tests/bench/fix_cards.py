"""Count the fix cards in a store, and print a seeded draw of them for labelling.

python tests/bench/fix_cards.py DATA_DIR [--part held-out|tuning] [--draw 30] [--seed 1]
"""

import argparse
import random
import time
from hashlib import sha1
from pathlib import Path
from textwrap import indent

from crystal_mcp.extract.fixes.finding import Fix, find
from crystal_mcp.store.db import connect, rows
from crystal_mcp.text.signatures import signature


def part_of(conversation: str) -> str:
    """A third of the conversations may be read while changing the rules."""
    return "held-out" if int(sha1(conversation.encode()).hexdigest(), 16) % 3 else "tuning"


def show(number: int, uid: str, fix: Fix) -> None:
    print(f"\n{number}. {uid} {fix.failed_at}-{fix.passed_at}: {fix.command}")
    print(indent("\n".join(fix.errors), "  ! "))
    print(f"  {fix.explanation}")
    for change in fix.changes:
        print(f"  {change.path or '$'}\n{indent(change.text, '    ')}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--part", choices=["held-out", "tuning"], default="held-out")
    parser.add_argument("--draw", type=int, default=30)
    parser.add_argument("--seed", type=int, default=1)
    options = parser.parse_args()
    db = connect(options.data)
    sessions = rows(db, "SELECT id, coalesce(parent_uid, uid) FROM sessions ORDER BY uid")
    started = time.perf_counter()
    cards = [(uid, fix) for id, uid in sessions for fix in find(db, id)]
    seconds = time.perf_counter() - started
    errors = {signature(fix.errors[0]) for _, fix in cards}
    part = [card for card in cards if part_of(card[0]) == options.part]
    print(f"{len(cards)} cards for {len(errors)} different errors, {len(part)} {options.part}")
    print(f"{len(sessions)} sessions in {seconds * 1000:.0f} ms")
    drawn = random.Random(options.seed).sample(part, min(options.draw, len(part)))
    for number, (uid, fix) in enumerate(drawn, 1):
        show(number, uid, fix)


if __name__ == "__main__":
    main()
