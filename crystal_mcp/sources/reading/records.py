"""Checks records one at a time, so that a bad one is counted and its neighbours are kept."""

import re
from collections import Counter
from collections.abc import Iterable
from pathlib import Path
from typing import Any, TypeVar
from zlib import crc32

import msgspec

from crystal_mcp.text.values import Record, listed, loaded, mapping, string

Shape = TypeVar("Shape")

DAMAGED = "damaged record"
SEARCHED_BYTES = 32 << 20

_OBJECT_START = re.compile(rb"(?:\xef\xbb\xbf)?\s*\{")


def checked(value: object, shape: type[Shape], skipped: Counter[str]) -> Shape | None:
    try:
        return msgspec.convert(value, shape)
    except msgspec.ValidationError:
        skipped[DAMAGED] += 1
        return None


def all_checked(values: Iterable[object], shape: type[Shape], skipped: Counter[str]) -> list[Shape]:
    return [record for value in values if (record := checked(value, shape, skipped)) is not None]


def objects(value: object, skipped: Counter[str]) -> list[Record]:
    """The objects of what should be a list of them. Anything else is counted."""
    found = [item for item in listed(value) if isinstance(item, dict)]
    if isinstance(value, list) and len(value) > len(found):
        skipped[DAMAGED] += len(value) - len(found)
    elif not isinstance(value, list | None):
        skipped[DAMAGED] += 1
    return found


def prose(record: object, key: str, skipped: Counter[str]) -> str:
    """A field that is text if it is there at all. Anything else is counted."""
    text = mapping(record).get(key, "")
    if not isinstance(text, str):
        skipped[DAMAGED] += 1
    return string(text)


def unknown(what: str, kind: object = None) -> str:
    """The reason for skipping a record. Reasons are stored, so only a plain name goes in."""
    is_plain = len(string(kind)) <= 40 and re.fullmatch(
        r"[A-Za-z][a-z_.-]*(?:[A-Z][a-z]+)*", string(kind)
    )
    return f"unknown {what} {kind!r}" if is_plain else f"unknown {what}"


def file_text(path: Path) -> str:
    return path.read_text("utf-8-sig", "replace").strip()


def json_file(path: Path) -> Any:
    """The value in a JSON file, or its text if it is damaged, which then fails its check."""
    return loaded(path.read_bytes())


def has_key(path: Path, key: re.Pattern[bytes]) -> bool:
    """Whether a file's object, or a log's first, has a key. Keys may come in any order."""
    if path.suffix not in (".json", ".jsonl"):
        return False
    with path.open("rb") as file:
        head = file.read(4096)
        if path.suffix == ".jsonl":
            return bool(key.search(head if b"\n" in head else head + file.readline(SEARCHED_BYTES)))
        is_object = _OBJECT_START.match(head)
        return bool(
            is_object and (key.search(head) or key.search(head + file.read(SEARCHED_BYTES)))
        )


def side_file(path: Path) -> Any:
    """A small JSON file that adds to a chat, and that the chat can do without."""
    try:
        return json_file(path)
    except OSError:
        return None


def lineage_of(prompt: str, at: int | None) -> str | None:
    """For tools whose forks renew every id, but keep the first prompt and its time."""
    return f"{at}:{crc32(prompt.encode())}" if at else None
