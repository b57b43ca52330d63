"""Fills a store with generated notes and vectors. They are for timing, and say nothing true."""

import random
from itertools import accumulate

from crystal_mcp import times
from crystal_mcp.embedding import vectors
from crystal_mcp.models.memory import Memory
from crystal_mcp.models.notes import Content, Origin
from crystal_mcp.notes import writing
from crystal_mcp.store.db import rows, transaction

DIMENSIONS = 384
FILES = [f"src/part{number % 20}/module{number}.py" for number in range(400)]
_ERRORS = ("ValueError", "KeyError", "TimeoutError", "RuntimeError", "TypeError")


def memories(db, seed):
    """An endless run of different memories, in the store's own words at their own frequencies."""
    select = """SELECT term, doc FROM prose_terms WHERE length(term) BETWEEN 3 AND 12
        AND term NOT GLOB '*[^a-z]*' ORDER BY doc DESC, term LIMIT 8000"""
    words, counts = zip(*rows(db, select), strict=True)
    chance, weights = random.Random(seed), list(accumulate(counts))

    def sentence(least, most):
        length = chance.randint(least, most)
        return " ".join(chance.choices(words, cum_weights=weights, k=length)).capitalize()

    while True:
        kind = chance.choice(["fix", "fix", "decision", "pattern", "pitfall"])
        error = f"{chance.choice(_ERRORS)}: {sentence(4, 7)} at port {chance.randint(1024, 9999)}"
        yield Memory(
            title=sentence(4, 8),
            summary=sentence(15, 40),
            outcome_type=kind,
            root_cause=sentence(8, 20),
            resolution=sentence(8, 20),
            decisions=[sentence(6, 14)] * (kind == "decision"),
            reusable_patterns=[sentence(6, 14)] * (kind == "pattern"),
            pitfalls=[sentence(6, 14)] * (kind == "pitfall"),
            error_signatures=[error] * (kind == "fix"),
            files_touched=chance.sample(FILES, chance.randint(1, 3)),
            tags=chance.sample(words[:60], 2),
        )


def seed_notes(db, count, seed=1):
    """Spreads notes over the store's projects as its conversations are, one in 50 global."""
    projects = rows(db, "SELECT project_key, project_name FROM sessions ORDER BY uid")
    chance, made = random.Random(seed), memories(db, seed)
    with transaction(db, write=True):
        for number in range(count):
            key, name = chance.choice(projects)
            origin = Origin(
                source_type="agent-writeback",
                at=times.now() - chance.randrange(365 * times.DAY),
                scope="project" if number % 50 else "global",
                project_key=key,
                project_name=name,
            )
            writing.create(db, Content(**vars(next(made))), origin)


def seed_vectors(db, model):
    """Random vectors under a model's name, which take as long to search as real ones."""
    with transaction(db, write=True):
        vectors.adopt(db, model)
        db.execute(
            """INSERT OR IGNORE INTO vectors (passage_id, vector)
            SELECT id, randomblob(?) FROM passages;
            INSERT OR IGNORE INTO centres
            SELECT id, randomblob(?) FROM documents WHERE passages > 1;
            UPDATE documents SET embedded = 1""",
            (DIMENSIONS, DIMENSIONS),
        )
