"""The JSON that editors keep, as cells of a database or as lines of a file."""

from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import msgspec
from msgspec import Struct

from crystal_mcp.sources.base import Excerpt
from crystal_mcp.sources.reading.jsonl import DAMAGED, LogParser
from crystal_mcp.sources.values import decoded

Record = dict[str, Any]

_ANYTHING = msgspec.json.Decoder()


def loaded(data: bytes | None, decoder: msgspec.json.Decoder[Any] = _ANYTHING) -> Any:
    """The value of some JSON. Damaged JSON comes back as a string."""
    if data is None:
        return None
    try:
        return decoder.decode(data)
    except (ValueError, RecursionError):
        return decoded(data.decode("utf-8-sig", "replace").strip())


def side_file(path: Path) -> Any:
    """A small JSON file that adds to a chat, and that the chat can do without."""
    try:
        return loaded(path.read_bytes())
    except OSError:
        return None


def string(value: object) -> str:
    return value if isinstance(value, str) else ""


def listed(value: object) -> list[Any]:
    return value if isinstance(value, list) else []


def mapping(value: object) -> Record:
    return value if isinstance(value, dict) else {}


def objects(value: object, skipped: Counter[str]) -> list[Record]:
    """The objects of what should be a list of them. Anything else is counted."""
    found = [item for item in listed(value) if isinstance(item, dict)]
    if damaged := len(value) - len(found) if isinstance(value, list) else value is not None:
        skipped[DAMAGED] += damaged
    return found


def prose(record: object, key: str, skipped: Counter[str]) -> str:
    """A field that is text if it is there at all. Anything else is counted."""
    text = mapping(record).get(key, "")
    if not isinstance(text, str):
        skipped[DAMAGED] += 1
    return string(text)


class _Nothing(Struct):
    pass


class Lines(LogParser[Record, _Nothing]):
    """All the records of a file that gets rewritten, so that no offset into it is safe."""

    decoder = msgspec.json.Decoder(Record)
    state_type = _Nothing

    def __init__(self) -> None:
        super().__init__("", None)
        self._taken: list[Record] = []

    def of(self, path: Path, skipped: Counter[str]) -> Iterator[Record]:
        for batch in self._read({b"": path}, {}, from_start=True):
            skipped.update(batch.skipped)
            yield from self._taken
            self._taken.clear()

    def start(self) -> _Nothing:
        return _Nothing()

    def take(self, record: Record, offset: int) -> None:
        self._taken.append(record)

    def drain(self) -> list[Excerpt]:
        return []
