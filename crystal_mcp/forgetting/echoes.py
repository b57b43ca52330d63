"""A note's words in a conversation: in the call that wrote it, and in crystal's own results."""

import re
from collections.abc import Collection, Iterator

from crystal_mcp.forgetting.choosing import AMONG, listed
from crystal_mcp.models.notes import decode
from crystal_mcp.notes.content import prose
from crystal_mcp.store.db import Connection, column
from crystal_mcp.store.encoding import unpack

# A result may shorten a field, so its first words stand for it.
MOST_WORDS = 6
FEWEST_LETTERS = 10

_ESCAPE = re.compile(r"\\+(?:u([0-9a-f]{4})|[nrt])")


def of(db: Connection, notes: Collection[int]) -> list[int]:
    """The ids of the messages."""
    revisions = f"SELECT DISTINCT content FROM note_revisions WHERE note_id {AMONG}"
    phrases = {p for saved in column(db, revisions, listed(notes)) for p in _phrases(saved)}
    lengths = set(map(len, phrases))

    def repeats(words: tuple[str, ...]) -> bool:
        return any(words[at : at + n] in phrases for n in lengths for at in range(len(words)))

    own = db.execute("SELECT id, body FROM messages WHERE action = 'memory'") if phrases else ()
    return [id for id, body in own if repeats(_words(unpack(body)))]


def _phrases(saved: str) -> Iterator[tuple[str, ...]]:
    for text in prose(decode(saved)):
        if sum(map(len, phrase := _words(text)[:MOST_WORDS])) >= FEWEST_LETTERS:
            yield phrase


def _words(text: str) -> tuple[str, ...]:
    plain = _ESCAPE.sub(lambda escape: chr(int(escape[1] or "20", 16)), text)
    return tuple(re.findall(r"\w+", plain.lower()))
