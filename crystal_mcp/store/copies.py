"""The backups and exports outside the data folder, so that forgetting can look in them."""

import os
from contextlib import suppress
from pathlib import Path
from typing import Literal

from crystal_mcp.system.files import write_private

Kind = Literal["backups", "exports"]


def remembered(folder: Path, kind: Kind) -> list[Path]:
    try:
        listed = (folder / f"{kind}-elsewhere").read_bytes()
    except FileNotFoundError:
        return []
    return [Path(os.fsdecode(path)) for path in listed.split(b"\0")]


def remember(folder: Path, kind: Kind, place: Path) -> None:
    with suppress(OSError):  # a store on a full or read-only disk needs its copy most
        paths = dict.fromkeys([*remembered(folder, kind), place.absolute()])
        write_private(folder / f"{kind}-elsewhere", b"\0".join(map(os.fsencode, paths)))
