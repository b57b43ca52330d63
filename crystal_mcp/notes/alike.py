"""Finds the notes that resemble a text or another note."""

from crystal_mcp.notes.reading import CURRENT
from crystal_mcp.search.terms import query_terms
from crystal_mcp.store.db import Connection, column, one, rows
from crystal_mcp.store.encoding import POSITION_BITS

TELLING_TERMS = 12
_OPENING = f"({{}}.document_id << {POSITION_BITS} | 1)"


def by_words(
    db: Connection, text: str, limit: int, condition: str = "true", *values: object
) -> list[int]:
    """Best first, among the current notes `n` that meet `condition`."""
    count = "SELECT doc FROM note_terms WHERE term = ?"
    counts = {term: n for term in query_terms(text)[:100] if (n := one(db, count, term))}
    if not (rarest := sorted(counts, key=counts.__getitem__)[:TELLING_TERMS]):
        return []
    select = f"""SELECT n.id FROM note_index(?) CROSS JOIN notes n ON n.id = note_index.rowid
        WHERE {CURRENT} AND {condition} ORDER BY bm25(note_index) LIMIT ?"""
    return column(db, select, " OR ".join(f'"{term}"' for term in rarest), *values, limit)


def by_meaning(
    db: Connection, document: int, least: float, limit: int
) -> list[tuple[int, int, float]]:
    """For a note's document: the note, each other note that is near it, and their cosine."""
    select = f"""SELECT own.id, n.id,
            1 - vec_distance_cosine(vec_int8(theirs.vector), vec_int8(ours.vector)) AS cosine
        FROM notes own CROSS JOIN vectors ours ON ours.passage_id = {_OPENING.format("own")}
        CROSS JOIN notes n CROSS JOIN vectors theirs ON theirs.passage_id = {_OPENING.format("n")}
        WHERE own.document_id = ? AND n.id != own.id AND cosine >= ? AND {CURRENT}
        ORDER BY cosine DESC LIMIT ?"""
    return rows(db, select, document, least, limit)
