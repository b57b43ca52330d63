"""Finds the notes that resemble a text or another note."""

from msgspec import json

from crystal_mcp.notes.reading import CURRENT
from crystal_mcp.store.db import Connection, column, rows
from crystal_mcp.store.encoding import POSITION_BITS
from crystal_mcp.text.terms import query_terms

TELLING_TERMS = 12
_OPENING = f"({{}}.document_id << {POSITION_BITS} | 1)"


def by_words(
    db: Connection, text: str, limit: int, condition: str = "true", *values: object, least: int = 1
) -> list[int]:
    """Best first, among the current notes `n` that meet `condition`.

    Only words that are in at `least` so many notes count: a stored note's own are in one.
    """
    telling = """SELECT term FROM json_each(?) CROSS JOIN note_terms ON term = value
        WHERE doc >= ? ORDER BY doc LIMIT ?"""
    terms = json.encode(query_terms(text)[:100]).decode()
    rarest = column(db, telling, terms, least, TELLING_TERMS)
    if not rarest:
        return []
    select = f"""SELECT n.id FROM note_index(?) CROSS JOIN notes n ON n.id = note_index.rowid
        WHERE {CURRENT} AND {condition} ORDER BY bm25(note_index) LIMIT ?"""
    return column(db, select, " OR ".join(f'"{term}"' for term in rarest), *values, limit)


def by_meaning(db: Connection, note: int, least: float) -> dict[int, float]:
    """The current notes whose cosine with `note` is at `least` that, the nearest first."""
    select = f"""SELECT n.id,
            1 - vec_distance_cosine(vec_int8(theirs.vector), vec_int8(ours.vector)) AS cosine
        FROM notes own CROSS JOIN vectors ours ON ours.passage_id = {_OPENING.format("own")}
        CROSS JOIN notes n CROSS JOIN vectors theirs ON theirs.passage_id = {_OPENING.format("n")}
        WHERE own.id = ? AND n.id != own.id AND cosine >= ? AND {CURRENT} ORDER BY cosine DESC"""
    return dict(rows(db, select, note, least))
