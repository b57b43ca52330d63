"""A note as plain text under headings, to be changed in an editor."""

import re

from crystal_mcp.errors import InvalidInput
from crystal_mcp.models.notes import FIELDS, Content, Note
from crystal_mcp.notes.content import as_stored

TEXTS = {name: about.label for name, about in FIELDS.items() if about.shape == "text"}
LISTS = {name: about.label for name, about in FIELDS.items() if about.shape in ("list", "set")}

_FIELDS = {heading.lower(): name for name, heading in (TEXTS | LISTS).items()}
_HEADING = re.compile(rf"^ ?== *({'|'.join(_FIELDS)}) *==[ \t]*$", re.M | re.I)
_LIKE_A_HEADING = re.compile(r"^ ?== *\w[\w ]* ==[ \t]*$", re.M)
_NEXT_ITEM = re.compile(r"\n+(?!  |\n)(?:[-*](?: |$))?", re.M)


def as_text(content: Content) -> str:
    bodies = {heading: getattr(content, name) or "" for name, heading in TEXTS.items()} | {
        heading: "\n".join("- " + item.replace("\n", "\n  ") for item in getattr(content, name))
        for name, heading in LISTS.items()
    }
    return "\n".join(f"== {heading} ==\n{body}\n" for heading, body in bodies.items())


def disputes(note: Note) -> dict[str, list[str]]:
    """For each field in conflict, its values as plain text: the present one first."""
    present = as_stored(note)
    return {
        name: [_plain(value) for value in (present[name], *rivals)]
        for name, rivals in note.conflicts.items()
    }


def changes(shown: str, saved: str) -> dict[str, object]:
    """Only what was changed, since a model may have refreshed the rest in the meantime.

    A field whose heading was removed stays as it is.
    """
    for line in _LIKE_A_HEADING.findall(saved):
        if not _HEADING.match(line) and line.strip() not in shown:
            raise InvalidInput(f"There is no heading {line.strip()}. Use: {', '.join(_FIELDS)}.")
    before = _fields(shown)
    return {name: value for name, value in _fields(saved).items() if value != before[name]}


def _plain(value: object) -> str:
    if isinstance(value, list | dict):
        items = value.values() if isinstance(value, dict) else value
        return "\n".join(filter(None, map(_plain, items)))
    return str(value or "")


def _fields(text: str) -> dict[str, object]:
    stray, *pieces = _HEADING.split(re.sub(r"[^\S\n]+$", "", text, flags=re.M))
    if stray.strip():
        raise InvalidInput(f"This is under no heading: {stray.strip()}")
    bodies: dict[str, str] = {}
    for heading, body in zip(pieces[::2], pieces[1::2], strict=True):
        name = _FIELDS[heading.lower()]
        bodies[name] = bodies.get(name, "") + body.rstrip()
    return {name: b.strip("\n") if name in TEXTS else _items(b) for name, b in bodies.items()}


def _items(body: str) -> list[str]:
    return [item.replace("\n  ", "\n") for item in _NEXT_ITEM.split(body) if item]
