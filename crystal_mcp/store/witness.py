"""The time of the last acknowledged write, kept beside the store as well as in it.

SQLite takes an empty file for a new database, and drops the rest of a damaged log, both in
silence. A store that is behind its witness has lost something.
"""

from contextlib import suppress
from pathlib import Path

from crystal_mcp.system.files import replace_file

FILE_NAME = "last-write"
FACT = "last_write"


def read(folder: Path) -> int | None:
    try:
        return int((folder / FILE_NAME).read_bytes())
    except (OSError, ValueError):
        return None


def record(folder: Path, stamp: int) -> None:
    """Only after a commit that has reached the disk, so that it can lag but never lead."""
    with suppress(OSError):  # the write itself has succeeded
        replace_file(folder / FILE_NAME, b"%d" % stamp, durable=False)
