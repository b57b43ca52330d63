"""Checks records one at a time, so that a bad one is counted and its neighbours are kept."""

import re
from collections import Counter
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any, TypeVar
from zlib import crc32

import msgspec

from crystal_mcp.sources.reading.jsonl import DAMAGED
from crystal_mcp.sources.values import decoded

Shape = TypeVar("Shape")


def checked(value: object, shape: type[Shape], skipped: Counter[str]) -> Shape | None:
    try:
        return msgspec.convert(value, shape)
    except msgspec.ValidationError:
        skipped[DAMAGED] += 1
        return None


def all_checked(values: Iterable[object], shape: type[Shape], skipped: Counter[str]) -> list[Shape]:
    return [record for value in values if (record := checked(value, shape, skipped)) is not None]


def unknown(what: str, kind: str) -> str:
    """The reason for skipping a record. Reasons are stored, so only a plain name goes in."""
    return (
        f"unknown {what} {kind!r}" if re.fullmatch(r"[a-z_.-]{1,40}", kind) else f"unknown {what}"
    )


def file_text(path: Path) -> str:
    return path.read_text("utf-8-sig", "replace").strip()


def json_file(path: Path) -> Any:
    """The value in a JSON file, or its text if it is damaged, which then fails its check."""
    return decoded(file_text(path))


def renamed(arguments: object, keys: Mapping[str, str]) -> object:
    """A call's arguments under the names that `tools.describe` knows."""
    if not isinstance(arguments, dict):
        return arguments
    return {keys.get(key, key): value for key, value in arguments.items()}


def lineage_of(prompt: str, at: int | None) -> str | None:
    """For tools whose forks renew every id, but keep the first prompt and its time."""
    return f"{at}:{crc32(prompt.encode())}" if at else None
