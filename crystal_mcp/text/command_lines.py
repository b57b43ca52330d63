"""Writes a command for the user to paste into this system's shell."""

import os
import shlex
from collections.abc import Sequence

from crystal_mcp.text import powershell


def in_folder(words: Sequence[str], folder: str | None) -> str:
    if os.name == "nt":
        quoted = [word if shlex.quote(word) == word else powershell.quoted(word) for word in words]
        move = f"cd -LiteralPath {powershell.quoted(folder)}; " if folder else ""
        return move + " ".join(quoted)
    return (f"cd {shlex.quote(folder)} && " if folder else "") + shlex.join(words)
