"""Work that the user has cancelled. A server would otherwise take it up again at once.

A pause is a file, so that it reaches an import in any process. It ends with the server, so that
a pause nobody remembers cannot keep conversations out until their tools delete them.
"""

import os
from pathlib import Path
from typing import Literal, get_args

from crystal_mcp.system.files import write_private

Work = Literal["import", "embedding"]
WORKS: tuple[Work, ...] = get_args(Work)


def begin(folder: Path, work: Work) -> None:
    write_private(_marker(folder, work), b"")


def end(folder: Path, *works: Work) -> None:
    for work in works:
        if holds(folder, work):
            _marker(folder, work).unlink(missing_ok=True)


def holds(folder: Path, work: Work) -> bool:
    return os.access(_marker(folder, work), os.F_OK)


def _marker(folder: Path, work: Work) -> Path:
    return folder / f"{work}.paused"
