"""The backups that were made outside the data folder, so that forgetting can look in them."""

import os
from contextlib import suppress
from pathlib import Path

from crystal_mcp.files import write_private

FILE_NAME = "backups-elsewhere"


def remembered(folder: Path) -> list[Path]:
    try:
        listed = (folder / FILE_NAME).read_bytes()
    except FileNotFoundError:
        return []
    return [Path(os.fsdecode(path)) for path in listed.split(b"\0")]


def remember(folder: Path, file: Path) -> None:
    with suppress(OSError):  # a store on a full or read-only disk needs its backup most
        paths = [*remembered(folder), file.absolute()]
        write_private(folder / FILE_NAME, b"\0".join(map(os.fsencode, paths)))
