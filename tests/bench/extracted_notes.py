"""Count the extracted notes of a store, and print a seeded draw of them for labelling.

python tests/bench/extracted_notes.py DATA_DIR [--kind extracted-fix] [--part tuning] [--draw 40]
"""

import argparse
import random
from hashlib import sha1
from pathlib import Path
from textwrap import indent

from crystal_mcp.notes import reading
from crystal_mcp.notes.content import distinct, prose
from crystal_mcp.store.db import connect, rows


def part_of(conversations: list[str]) -> str:
    """Half of the conversations may be read while changing the rules."""
    is_seen = any(int(sha1(uid.encode()).hexdigest(), 16) % 2 == 0 for uid in conversations)
    return "tuning" if is_seen else "held-out"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--kind", default="extracted-lesson")
    parser.add_argument("--part", choices=["held-out", "tuning", "all"], default="held-out")
    parser.add_argument("--draw", type=int, default=40)
    parser.add_argument("--seed", type=int, default=1)
    options = parser.parse_args()
    db = connect(options.data)
    select = "SELECT id FROM notes WHERE source_type = ? ORDER BY conversation_uid, at, title"
    notes = [reading.get(db, id) for (id,) in rows(db, select, options.kind)]
    part = [
        note
        for note in notes
        if options.part in ("all", part_of([proof.conversation_id for proof in note.evidence]))
    ]
    print(f"{len(notes)} notes, {len(part)} {options.part}")
    drawn = random.Random(options.seed).sample(part, min(options.draw, len(part)))
    for number, note in enumerate(drawn, 1):
        proof = note.evidence[0]
        print(f"\n{number}. {note.outcome_type}, {proof.conversation_id[:8]} at {proof.position}")
        code = [snippet.code for snippet in note.code_snippets]
        print(indent("\n".join(distinct([*prose(note), *code])), "  "))


if __name__ == "__main__":
    main()
