"""Finds the files of conversations in an export, and opens them without unpacking anything."""

import re
import zlib
from collections.abc import Callable, Generator, Iterator
from contextlib import contextmanager
from errno import EINVAL
from functools import partial
from pathlib import Path
from typing import IO
from zipfile import ZIP_DEFLATED, ZIP_STORED, BadZipFile, ZipFile, ZipInfo

from crystal_mcp.errors import InvalidInput

MOST_UNPACKED = 32 << 30
# Chats shrink about tenfold. A small export may do far better, and costs nothing to read.
HIGHEST_RATIO = 200
SMALL_EXPORT = 16 << 20
DEEPEST_ZIP = 1

ACCOUNT_FILES = ("user.json", "users.json", "user_settings.json", "login_history.json")

Document = tuple[str, Callable[[], IO[bytes]]]
"""A file's name, and a way to open it that works until the next one is asked for."""

# With whatever a browser adds to a second download, as in `conversations (1).json`.
_CONVERSATIONS = re.compile(r"(?:^|[/\\])conversations(?:[ (-][^/\\]*)?\.json$", re.I)
_INNER_ZIP = re.compile(r"(?:^|[/\\])(?!\._)([^/\\]+)\.zip$", re.I)


def documents(path: Path) -> Generator[Document, None, None]:
    suffix = path.suffix.lower()
    if suffix == ".zip":
        with readable(), ZipFile(path) as archive:
            yield from _Search().within(archive, 0)
    elif suffix == ".json" and path.name.lower() not in ACCOUNT_FILES:
        yield path.name, lambda: path.open("rb")


@contextmanager
def readable() -> Iterator[None]:
    try:
        yield
    except (BadZipFile, EOFError, zlib.error, NotImplementedError, ValueError, OSError) as error:
        if isinstance(error, OSError) and error.errno != EINVAL:  # which a wrong offset gives
            raise
        raise InvalidInput("The zip is damaged or incomplete. Download it again.") from None


class _Search:
    """Counts what an export says it unpacks to. `zipfile` reads no further than that."""

    def __init__(self) -> None:
        self._packed = self._unpacked = 0

    def within(self, archive: ZipFile, depth: int) -> Iterator[Document]:
        files = [entry for entry in archive.infolist() if _CONVERSATIONS.search(entry.filename)]
        zips = [] if files else _likely_zips(archive)
        if zips and depth == DEEPEST_ZIP:
            raise InvalidInput("It has zips more than one deep. Unpack it and import the folder.")
        for entry in files + zips:
            self._packed += 0 if depth else entry.compress_size
            self._admit(entry)
        for entry in files:
            yield entry.filename, partial(archive.open, entry)
        for entry in zips:
            with archive.open(entry) as file, ZipFile(file) as inner:
                yield from self.within(inner, depth + 1)

    def _admit(self, entry: ZipInfo) -> None:
        self._unpacked += entry.file_size
        if self._unpacked > MOST_UNPACKED:
            fault = f"It unpacks to over {MOST_UNPACKED >> 30} GB"
        elif self._unpacked > max(SMALL_EXPORT, HIGHEST_RATIO * self._packed):
            fault = f"It unpacks to over {HIGHEST_RATIO} times its size"
        elif entry.flag_bits & 1 or entry.compress_type not in (ZIP_STORED, ZIP_DEFLATED):
            fault = "It is encrypted, or not compressed the way exports are"
        else:
            return
        raise InvalidInput(f"{fault}. If you trust it, unpack it and import the folder.")


def _likely_zips(archive: ZipFile) -> list[ZipInfo]:
    """Beside a zip that is named for conversations, the others are gigabytes of media."""
    names = {entry: _INNER_ZIP.search(entry.filename) for entry in archive.infolist()}
    zips = {entry: name[1].lower() for entry, name in names.items() if name}
    return [entry for entry, name in zips.items() if "conversations" in name] or list(zips)
