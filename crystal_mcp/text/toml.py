"""Edits TOML, and keeps its comments and layout."""

from difflib import SequenceMatcher
from itertools import takewhile
from operator import eq
from typing import Any

import tomlkit
from tomlkit.items import InlineTable

from crystal_mcp.text.edits import SettingEdit


def loads(text: str) -> Any:
    return tomlkit.parse(text).unwrap()


def edited(text: str, edit: SettingEdit) -> str:
    document = tomlkit.parse(text)
    parent: Any = document
    *above, key = edit.keys
    for step in above:
        parent = parent[step]
    if edit.removes:
        del parent[key]
        return _with_comments_back(text, document.as_string())
    if isinstance(parent, list) and key == len(parent):
        parent.append(edit.value)
    elif isinstance(edit.value, dict) and not isinstance(parent, InlineTable) and key not in parent:
        return _with_table(text, edit)
    else:
        parent[key] = edit.value
    return document.as_string()


def _with_table(text: str, edit: SettingEdit) -> str:
    """At the end, since tomlkit would put it between the next table and that table's comment."""
    value = edit.value
    for key in reversed(edit.keys):
        value = {key: value}
    gap = "" if not text else "\n" if text.endswith("\n") else "\n\n"
    return text + gap + tomlkit.dumps(value)


def _with_comments_back(before: str, after: str) -> str:
    """tomlkit removes the comments under a table with it, though they head what follows."""
    old, new = before.splitlines(keepends=True), after.splitlines(keepends=True)
    # Only what lies between the like ends is compared, since that takes quadratic time.
    head = _alike(old, new)
    foot = _alike(old[head:][::-1], new[head:][::-1])
    lines, rest = old[:head], old[len(old) - foot :]
    old, new = old[head : len(old) - foot], new[head : len(new) - foot]
    for kind, start, end, *span in SequenceMatcher(None, old, new, autojunk=False).get_opcodes():
        lines += new[slice(*span)]
        if kind == "delete":
            tail = takewhile(lambda line: line.strip()[:1] in "#", reversed(old[start:end]))
            kept = "".join(reversed(list(tail))).lstrip("\r\n")
            if not kept and not rest and end == len(old) and lines[-1:] == ["\n"]:
                lines.pop()  # the blank line that `_with_table` put in
            lines.append(kept)
    return "".join(lines + rest)


def _alike(old: list[str], new: list[str]) -> int:
    """How many lines both start with."""
    return sum(takewhile(bool, map(eq, old, new)))
