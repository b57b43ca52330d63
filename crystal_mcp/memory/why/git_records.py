"""Asks git about commits that no stored session made as they are: by hand, rebased or squashed.

Without git or a history, each question simply has no answer.
"""

import re
import time
from dataclasses import dataclass
from pathlib import Path

from crystal_mcp.system.git import Git, OutOfTime, Unreadable
from crystal_mcp.text.code.listing import Listing

SECONDS = 3.0
MOST_FILES = 12

_DIFF_LINE = re.compile(r"^\+\+\+ b/([^\t\n]+)|^@@ -\S+ \+(\d+)(?:,(\d+))? @@", re.M)


@dataclass(frozen=True)
class Recorded:
    hash: str
    subject: str
    at: int


@dataclass(frozen=True)
class ChangedFile:
    path: str
    text: str
    added: set[int]
    """The numbers of the lines."""


def commit(top: Path, name: str) -> Recorded | None:
    return _first_of_log(top, f"{name}^{{commit}}")


def merge_of(top: Path, number: int) -> Recorded | None:
    """By the messages that GitHub and GitLab give to a merge or a squash."""
    message = rf"^Merge pull request #{number} |\(#{number}\)$|^See merge request .*!{number}$"
    return _first_of_log(top, "-E", f"--grep={message}", "HEAD")


def last_change(top: Path, path: str, line: str, number: int) -> Recorded | None:
    """The commit that last changed a line. The working copy may have moved it since."""
    listing = Listing(_ask(top, "cat-file", "blob", f"HEAD:{path}"))
    numbers = [listing.numbers[index] for index in listing.places.get(line, [])]
    if not numbers:
        return None
    nearest = min(numbers, key=lambda other: abs(other - number))
    options = "--porcelain", "--no-textconv", "-w", f"-L{nearest},{nearest}"
    blamed = _ask(top, "blame", *options, "HEAD", "--", path).partition(" ")[0]
    return commit(top, blamed) if blamed else None


def changed_files(top: Path, hash: str) -> list[ChangedFile]:
    """Those to which a commit added the most. A merge is compared with its first parent."""
    options = "--first-parent -m -p -U0 -M --format= --no-textconv --no-ext-diff --no-color"
    prefixes = "--src-prefix=a/", "--dst-prefix=b/"
    diff = _ask(top, "-c", "core.quotePath=false", "log", "-1", *options.split(), *prefixes, hash)
    added: dict[str, set[int]] = {}
    numbers: set[int] = set()
    for path, start, count in _DIFF_LINE.findall(diff):
        if path:
            numbers = added.setdefault(path, set())
        else:
            numbers.update(range(int(start), int(start) + int(count or 1)))
    largest = sorted(filter(added.get, added), key=lambda path: -len(added[path]))[:MOST_FILES]
    return [
        ChangedFile(path, _ask(top, "cat-file", "blob", f"{hash}:{path}"), added[path])
        for path in largest
    ]


def _first_of_log(top: Path, *arguments: str) -> Recorded | None:
    found = _ask(top, "log", "-1", "--format=%H %ct %s", *arguments, "--").rstrip("\n")
    if not found:
        return None
    hash, seconds, subject = found.split(" ", 2)
    return Recorded(hash, subject, int(seconds) * 1000)


def _ask(top: Path, *arguments: str) -> str:
    try:
        return Git(top, time.monotonic() + SECONDS).run(list(arguments)).decode(errors="replace")
    except (Unreadable, OutOfTime):
        return ""
