"""Copies the skills to where a client reads them, and tells our copy from one the user edited."""

import hashlib
import json
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from crystal_mcp.interfaces import assets
from crystal_mcp.interfaces.clients.files import FileChange, content

STAMP = ".crystal-installed"
"""The digest of each file as we wrote it. Without it, an older skill would look edited."""


def folders(root: Path) -> list[Path]:
    """Where each skill belongs."""
    return sorted(root / file.parent.name for file in assets.folder("skills").glob("*/SKILL.md"))


def is_users(folder: Path) -> bool:
    """Whether the user edited this skill, or manages it through a link."""
    stamped, packaged = _stamped(folder), _packaged(folder)
    for name in stamped.keys() | packaged.keys():
        found = content(folder / name)
        if found not in (None, packaged.get(name)) and _digest(found) != stamped.get(name):
            return True
    return folder.is_symlink()


def changes(folder: Path, *, remove: bool) -> Iterator[FileChange]:
    wanted = {} if remove else _packaged(folder)
    if wanted:
        digests = {name: _digest(text) for name, text in wanted.items()}
        wanted[STAMP] = json.dumps(digests, indent=2).encode() + b"\n"
    for name in dict.fromkeys([*_stamped(folder), *wanted, STAMP]):
        if (before := content(folder / name)) != (after := wanted.get(name)):
            yield FileChange(folder / name, before, after)


def remove_empty_folders(root: Path) -> None:
    for skill in folders(root):
        for folder in (skill / "agents", skill):
            with suppress(OSError):
                folder.rmdir()


def _packaged(folder: Path) -> dict[str, bytes]:
    source = assets.folder("skills") / folder.name
    return {name: (source / name).read_bytes() for name in _names(source)}


def _stamped(folder: Path) -> dict[str, str]:
    try:
        digests = dict(json.loads(content(folder / STAMP) or b"{}"))
    except (ValueError, TypeError):
        return {}
    return {name: digests[name] for name in _names(folder) if name in digests}


def _names(folder: Path) -> list[str]:
    files = filter(Path.is_file, folder.rglob("*"))
    return sorted(file.relative_to(folder).as_posix() for file in files)


def _digest(text: bytes | None) -> str:
    return hashlib.sha256(text or b"").hexdigest()
