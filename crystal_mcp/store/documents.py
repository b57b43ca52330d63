"""The bookkeeping between what is stored and the indexes that are derived from it."""

import os

from crystal_mcp.store.db import Connection, column, one, set_fact


def create(db: Connection) -> int:
    id: int = one(db, "INSERT INTO documents DEFAULT VALUES RETURNING id")
    return id


def length(db: Connection, id: int) -> int:
    positions: int = one(db, "SELECT length FROM documents WHERE id = ?", id)
    return positions


def mark_stale(db: Connection, id: int, position: int, length: int) -> None:
    db.execute(
        """UPDATE documents SET length = ?3, revision = revision + 1,
        stale_from = min(coalesce(stale_from, ?2), ?2) WHERE id = ?1""",
        (id, position, length),
    )


def stale(db: Connection) -> list[int]:
    return column(db, "SELECT id FROM documents WHERE stale_from IS NOT NULL ORDER BY id")


def drop_centre(db: Connection, id: int) -> None:
    """Deletes the mean of a document's vectors, which would still reflect text that was erased."""
    db.execute("DELETE FROM centres WHERE document_id = ?", (id,))
    db.execute("UPDATE documents SET embedded = (passages = 0) WHERE id = ?", (id,))


def invalidate_cached_vectors(db: Connection) -> None:
    """Makes every server drop its copy of the vectors."""
    set_fact(db, "vector_epoch", os.urandom(8).hex())
