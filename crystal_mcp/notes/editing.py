"""A note as plain text under headings, to be changed in an editor."""

import re

from crystal_mcp.errors import InvalidInput
from crystal_mcp.notes.models import Content

TEXTS = {
    "title": "Title",
    "summary": "Summary",
    "root_cause": "Root cause",
    "resolution": "Resolution",
}
LISTS = {
    "key_conclusions": "Conclusions",
    "decisions": "Decisions",
    "pitfalls": "Pitfalls",
    "reusable_patterns": "Patterns",
    "error_signatures": "Errors",
    "files_touched": "Files",
    "tags": "Tags",
}

_FIELDS = {heading.lower(): name for name, heading in (TEXTS | LISTS).items()}
_HEADING = re.compile(rf"^== ({'|'.join(_FIELDS)}) ==[ \t]*$", re.M | re.I)


def as_text(content: Content) -> str:
    bodies = {heading: getattr(content, name) or "" for name, heading in TEXTS.items()} | {
        heading: "\n".join("- " + item.replace("\n", "\n  ") for item in getattr(content, name))
        for name, heading in LISTS.items()
    }
    return "\n".join(f"== {heading} ==\n{body}\n" for heading, body in bodies.items())


def from_text(text: str) -> dict[str, object]:
    """A field whose heading was removed stays as it is."""
    before, *pieces = _HEADING.split(text.lstrip("\ufeff").replace("\r\n", "\n"))
    if before.strip():
        raise InvalidInput(f"Nothing was saved, as this is under no heading: {before.strip()}")
    fields: dict[str, object] = {}
    for heading, body in zip(pieces[::2], pieces[1::2], strict=True):
        name = _FIELDS[heading.lower()]
        items = re.split(r"\n(?!  )(?:[-*] )?", body.rstrip())
        fields[name] = body if name in TEXTS else [item.replace("\n  ", "\n") for item in items]
    return fields
