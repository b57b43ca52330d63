"""The steps that are left before erased text is out of the data folder's files too."""

from typing import Literal, get_args

from crystal_mcp.store.db import Connection, rows

Step = Literal["text", "indexes", "pages", "logs"]
STEPS: tuple[Step, ...] = get_args(Step)


def add(db: Connection, *, text: bool = False) -> None:
    steps = [(step,) for step in STEPS if text or step != "text"]
    db.executemany("REPLACE INTO unscrubbed (step) VALUES (?)", steps)


def first(db: Connection) -> tuple[Step, int] | None:
    """With the number to give to `done`. Each step leaves work for the later ones."""
    due = dict(rows(db, "SELECT step, number FROM unscrubbed"))
    return next(((step, due[step]) for step in STEPS if step in due), None)


def done(db: Connection, number: int) -> None:
    db.execute("DELETE FROM unscrubbed WHERE number = ?", (number,))
