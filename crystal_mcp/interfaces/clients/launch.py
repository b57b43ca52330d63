"""The words that start this very crystal, whatever a client's PATH and shell."""

import re
import shlex
import sys
import sysconfig
from collections.abc import Sequence
from itertools import pairwise
from pathlib import Path, PureWindowsPath

from crystal_mcp.interfaces.clients.table import Shell
from crystal_mcp.text import powershell

_PLAIN = re.compile(r"[\w./:-]+")


def program() -> list[str]:
    """Links are not followed: they lead out of a virtual environment."""
    name = "crystal.exe" if sys.platform == "win32" else "crystal"
    if (script := Path(sysconfig.get_path("scripts"), name)).is_file():
        return [str(script)]
    return [sys.executable, "-P", "-m", "crystal_mcp"]


def runs_crystal(words: Sequence[object], command: str) -> bool:
    """Whether these words run `command` of any crystal, wherever it is or was installed."""
    names = [PureWindowsPath(str(word)).name.lower().removesuffix(".exe") for word in words]
    return any(
        name in ("crystal", "crystal_mcp") and following == command
        for name, following in pairwise(names)
    )


def hook_line(data_folder: Path, shell: Shell) -> str:
    """The folder is an argument, since each shell has its own way to set a variable."""
    words = [*program(), "hook", "--data-dir", str(data_folder)]
    if sys.platform == "win32":  # every shell there takes forward slashes
        words = [word.replace("\\", "/") for word in words]
    if shell == "posix" or all(map(_PLAIN.fullmatch, words)):
        return shlex.join(words)
    return "& " + " ".join(map(powershell.quoted, words))


def words_of(line: object) -> list[str]:
    """Of a hook's command line. None of a line that no shell would take."""
    try:
        return shlex.split(line.removeprefix("& ")) if isinstance(line, str) else []
    except ValueError:
        return []
