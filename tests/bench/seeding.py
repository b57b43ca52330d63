"""Fills a store with generated notes and vectors. They are for timing, and say nothing true."""

import random
import re
from collections import defaultdict
from itertools import accumulate

from crystal_mcp.models.memory import Memory
from crystal_mcp.models.notes import Content, Origin
from crystal_mcp.notes import relations, writing
from crystal_mcp.search.embedding import vectors
from crystal_mcp.store.db import rows, transaction
from crystal_mcp.text import times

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
    """Spreads linked notes over the store's projects as its conversations are, one in 50 global."""
    projects = rows(db, "SELECT project_key, project_name FROM sessions ORDER BY uid")
    chance, made = random.Random(seed), memories(db, seed)
    by_project = defaultdict(list)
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
            id = writing.create(db, Content(**vars(next(made))), origin)
            for other in chance.choices(
                near := by_project[key][-30:], k=min(len(near), number % 4)
            ):
                relations.add(db, id, other, chance.choice(relations.TYPES), 0.8, None, "llm")
            by_project[key].append(id)


def seed_vectors(db, model):
    """Random vectors under a model's name, which take as long to search as real ones."""
    with transaction(db, write=True):
        vectors.adopt(db, model)
        db.execute(
            f"""INSERT INTO vectors (passage_id, vector)
            SELECT id, randomblob(?) FROM passages WHERE {vectors.LACKS_A_VECTOR};
            INSERT OR IGNORE INTO centres
            SELECT id, randomblob(?) FROM documents WHERE passages > 1;
            UPDATE documents SET embedded = 1""",
            (DIMENSIONS, DIMENSIONS),
        )


def model_answer(prompt, schema):
    """Made of the prompt's own words, so that notes differ, resemble each other and get links."""
    if "links" in schema["properties"]:
        link = {"relation_type": "EXTENDS", "confidence": 0.8, "description": "It builds on it."}
        ids = re.findall(r"^id (\d+):", prompt, re.M)
        return {"links": [{"target_id": int(id), **link} for id in ids[:2]]}
    transcript = prompt[prompt.index("## Turn") :]
    words = re.findall(r"\w{4,}", transcript[:3000])
    return {
        "worth_keeping": True,
        "title": " ".join(words[:8]),
        "summary": " ".join(words[:80]),
        "root_cause": " ".join(words[80:110]),
        "key_conclusions": [" ".join(words[start : start + 15]) for start in (110, 125, 140)],
        "code_snippets": [{"code": transcript[-60:]}, {"code": "invented(so_all_is_searched)"}],
        "tags": words[2:6],
    }
