"""Reads a client's file, works out its new content, and replaces it in one step."""

import codecs
import json
import os
from collections.abc import Callable
from copy import deepcopy
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from tomlkit.exceptions import TOMLKitError

from crystal_mcp.errors import CrystalError
from crystal_mcp.system.files import PRIVATE, replace_file
from crystal_mcp.text import edits, jsonc, toml

Values = dict[str, Any]

_UNREADABLE = (ValueError, RecursionError, TOMLKitError)


class Refused(CrystalError):
    """A client's file is left as it is."""


@dataclass(frozen=True)
class FileChange:
    path: Path
    before: bytes | None
    after: bytes | None
    """None for no file."""
    steps: tuple[str, ...] = ()
    """In words, not as a diff, whose context could show the user's keys."""


def real(path: Path) -> Path:
    """Where links lead. `Path.resolve` would raise on a loop, which reading reports better."""
    return Path(os.path.realpath(path))


def content(path: Path) -> bytes | None:
    try:
        return path.read_bytes()
    except FileNotFoundError:
        return None
    except OSError as error:
        raise Refused(f"Cannot read {path}: {error.strerror}.") from None


def read(path: Path) -> Values:
    return _parsed(path, _text(path, content(path)))


def change(path: Path, *alterations: Callable[[Values], None]) -> FileChange | None:
    """The file as it would be once its values are altered. None if it is so already."""
    before = content(path)
    text = _text(path, before)
    old = _parsed(path, text)
    new = deepcopy(old)
    try:
        for alter in alterations:
            alter(new)
    except Refused as reason:
        raise Refused(f"Cannot change {path}: {reason}") from None
    if not (steps := list(edits.between(old, new))):
        return None
    if before is not None and not (os.access(path, os.W_OK) and path.stat().st_mode & 0o222):
        raise Refused(f"Cannot change {path}: it is read-only.")
    newline = "\r\n" if 0 < text.count("\r\n") == text.count("\n") else "\n"
    text, editor = text.replace(newline, "\n"), toml if path.suffix == ".toml" else jsonc
    try:
        for step in steps:
            text = editor.edited(text, step)
        is_right = editor.loads(text) == new
    except _UNREADABLE:
        is_right = False
    if not is_right:
        raise Refused(f"Cannot change {path} without harm to the rest. Is a key there twice?")
    mark = codecs.BOM_UTF8 if (before or b"").startswith(codecs.BOM_UTF8) else b""
    is_empty = text.strip() in ("", "{}") and not path.is_symlink()
    after = None if is_empty else mark + text.replace("\n", newline).encode()
    return FileChange(path, before, after, tuple(map(_described, steps)))


def section(values: Values, key: str, kind: type[Any] = dict) -> Any:
    """The object or list under `key`, made if it is missing."""
    if values.get(key) is None:
        values[key] = kind()
    if not isinstance(values[key], kind):
        raise Refused(f"`{key}` should be {'a list' if kind is list else 'an object'}.")
    return values[key]


def apply(change: FileChange) -> None:
    if content(change.path) != change.before:
        raise Refused(f"{change.path} was changed meanwhile. Run this again.")
    try:
        if change.after is None:
            change.path.unlink()
        else:
            file = real(change.path)
            file.parent.mkdir(parents=True, exist_ok=True)
            mode = file.stat().st_mode if file.exists() else PRIVATE  # clients keep keys in these
            replace_file(file, change.after, mode)
    except OSError as error:
        raise Refused(f"Cannot write {change.path}: {error.strerror}.") from None


def _text(path: Path, raw: bytes | None) -> str:
    try:
        return (raw or b"").decode("utf-8-sig")
    except UnicodeError:
        raise Refused(f"Cannot read {path}. Save it as UTF-8.") from None


def _parsed(path: Path, text: str) -> Values:
    try:
        values = (toml if path.suffix == ".toml" else jsonc).loads(text)
    except _UNREADABLE as error:
        raise Refused(f"Cannot parse {path}: {error}.") from None
    if not isinstance(values, dict):
        raise Refused(f"Cannot parse {path}: it should hold an object.")
    return values


def _described(step: edits.SettingEdit) -> str:
    place = ".".join(map(str, step.keys))
    if step.removes:
        return f"remove {place}"
    return f"set {place} = {json.dumps(step.value, ensure_ascii=False)}"
