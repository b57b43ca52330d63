"""Reads a repository's history without changing it or running anything that it names.

Only `log --raw` and `cat-file --batch` are used. Neither looks at the working tree or the
index, so filters, the file system monitor and hooks have no occasion to run.
"""

import os
import shutil
import subprocess
import time
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from io import BytesIO
from pathlib import Path
from typing import NamedTuple

_SETTINGS = {
    "core.fsmonitor": "false",
    "core.hooksPath": os.devnull,
    "log.follow": "false",
    "log.showSignature": "false",
}
_VARIABLES = {
    "GIT_OPTIONAL_LOCKS": "0",
    "GIT_LITERAL_PATHSPECS": "1",
    "GIT_NO_LAZY_FETCH": "1",
    "GIT_ALLOW_PROTOCOL": "",  # stops that fetch in versions of git without the variable above
    "GIT_TERMINAL_PROMPT": "0",
}
_LOG = (
    "log --raw -z --root --no-abbrev --no-renames --no-ext-diff --no-textconv --no-notes "
    "--no-color --encoding=UTF-8 --format=%H%x20%ct"
).split()


class Unreadable(Exception):
    """Git is missing, or could not read the repository."""


class OutOfTime(Exception):
    pass


class Commit(NamedTuple):
    """One commit's change to one file."""

    id: str
    seconds: int
    blob_before: str


@dataclass(frozen=True)
class Git:
    top: Path
    deadline: float
    """By `time.monotonic`."""

    def commits(self, paths: Collection[str], since_seconds: int) -> dict[str, list[Commit]]:
        """The commits that changed each file, newest first."""
        # Git takes a number of fewer than nine digits for part of a date.
        since = [f"--since=@{since_seconds} +0000"] if since_seconds >= 10**8 else []
        fields = iter(self._run([*_LOG, *since, "HEAD", "--", *paths]).split(b"\0"))
        found: dict[str, list[Commit]] = {path: [] for path in paths}
        id, seconds = "", 0
        for field in fields:
            match os.fsdecode(field).split():
                case [commit, committed]:
                    id, seconds = commit, int(committed)
                case [_, _, before, _, _]:
                    path = os.fsdecode(next(fields))
                    found.setdefault(path, []).append(Commit(id, seconds, before))
        return found

    def objects(self, names: Sequence[str]) -> dict[str, bytes]:
        """The contents of those that exist, by id or by `HEAD:path`."""
        request = b"".join(os.fsencode(name) + b"\n" for name in names)
        reply = BytesIO(self._run(["cat-file", "--batch"], request))
        found = {}
        for name in names:
            size = reply.readline().rpartition(b" ")[2].strip()
            if size.isdigit():
                found[name] = reply.read(int(size) + 1)[:-1]
        return found

    def _run(self, arguments: list[str], input: bytes = b"") -> bytes:
        settings = [word for pair in _SETTINGS.items() for word in ("-c", "=".join(pair))]
        inherited = {name: value for name, value in os.environ.items() if name[:4] != "GIT_"}
        try:
            return subprocess.run(
                [program(), "-C", self.top, "--no-pager", *settings, *arguments],
                input=input,
                capture_output=True,
                check=True,
                env=inherited | _VARIABLES,
                timeout=self.deadline - time.monotonic(),
            ).stdout
        except subprocess.TimeoutExpired as error:
            raise OutOfTime from error
        except (OSError, subprocess.CalledProcessError) as error:
            raise Unreadable("git could not read the repository") from error


def program() -> str:
    # A plain search may start in the current folder, which is the repository being checked.
    name = "git.exe" if os.name == "nt" else "git"
    for folder in map(Path, os.get_exec_path()):
        if folder.is_absolute() and (found := shutil.which(str(folder / name))):
            return found
    raise Unreadable("git is not installed")
