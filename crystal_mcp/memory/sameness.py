"""Tells whether two memories are the same, or only alike.

Two that stay apart cost a line in a recall, while two that are wrongly merged give wrong advice
for good. And one character can reverse a lesson. So no rewording counts as the same.
"""

import unicodedata
from typing import Any

from crystal_mcp.models.notes import FIELDS, Content, searched_parts
from crystal_mcp.notes.content import as_stored, map_text
from crystal_mcp.text.differences import without_trivia
from crystal_mcp.text.terms import query_terms


def are_the_same(first: Content, second: Content) -> bool:
    """In every field but tags and evidence, which say nothing and can be united."""
    return _normalised(first) == _normalised(second)


def likeness(first: Content, second: Content) -> float:
    """The share of their words that they have in common, from 0 to 1."""
    ours, theirs = (set(query_terms(" ".join(searched_parts(each)))) for each in (first, second))
    return 2 * len(ours & theirs) / (len(ours) + len(theirs) or 1)


def _normalised(content: Content) -> dict[str, Any]:
    values = map_text(as_stored(content), _plain)
    return {
        name: sorted(value) if FIELDS[name].shape == "set" else value
        for name, value in values.items()
        if name not in ("tags", "evidence")
    }


def _plain(text: str, field: str) -> str:
    """Line endings never count. Nor do a sentence's spacing, opening capital and full stop."""
    text = "\n".join(line.rstrip() for line in unicodedata.normalize("NFC", text).splitlines())
    return without_trivia(text) if field in FIELDS and FIELDS[field].prose else text
