"""What a note may hold."""

from collections.abc import Iterable, Mapping
from dataclasses import replace
from typing import Any, TypeVar

import msgspec
from msgspec import json

from crystal_mcp.errors import InvalidInput
from crystal_mcp.models.notes import Content

T = TypeVar("T")

LARGEST = 200_000
LONGEST_TITLE = 200
LONGEST_TAG = 60


def encode(content: Content) -> str:
    return json.encode(content).decode()


def cleaned(content: Content) -> Content:
    """The way in for every note, whoever wrote it: redacted, trimmed, and without repeats."""
    from crystal_mcp.redact import redact
    from crystal_mcp.text.values import well_formed

    def clean(value: Any) -> Any:
        if isinstance(value, str):
            return redact(well_formed(value)).strip("\r\n").rstrip()
        if isinstance(value, list):
            return [item for item in map(clean, value) if item]
        return {name: clean(item) for name, item in value.items()} if type(value) is dict else value

    values = msgspec.to_builtins(content)
    if (size := len(str(values))) > LARGEST:
        raise InvalidInput(f"A note may have {LARGEST:,} characters, not {size:,}. Split it.")
    content = msgspec.convert(clean(values), Content)
    title = " ".join((content.title or content.summary.strip().partition("\n")[0]).split())
    if not title:
        raise InvalidInput("A note needs a title or a summary.")
    lists: dict[str, Any] = {
        name: distinct(v) for name, v in vars(content).items() if isinstance(v, list)
    }
    lists["tags"] = tag_names(content.tags)
    return replace(
        content,
        title=title[:LONGEST_TITLE].rstrip(),
        root_cause=content.root_cause or None,
        resolution=content.resolution or None,
        **lists,
    )


def changed(content: Content, changes: Mapping[str, object]) -> Content:
    values = msgspec.to_builtins(content)
    if unknown := changes.keys() - values.keys():
        raise InvalidInput(f"A note has no {min(unknown)!r}. Use: {', '.join(values)}.")
    try:
        return msgspec.convert(values | dict(changes), Content, from_attributes=True)
    except msgspec.ValidationError as error:
        raise InvalidInput(f"Bad note: {str(error).replace('`$.', '`')}.") from None


def tag_names(typed: Iterable[str]) -> list[str]:
    """A comma separates tags, wherever it is typed."""
    names = (" ".join(name.split()).lstrip("# ") for name in ",".join(typed).lower().split(","))
    return distinct(name[:LONGEST_TAG].rstrip() for name in names if name)


def distinct(items: Iterable[T]) -> list[T]:
    return list(dict.fromkeys(items))
