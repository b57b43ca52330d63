"""Writes a command for the user to paste into a shell, and quotes for PowerShell."""

import os
import re
import shlex
from collections.abc import Sequence

# Between single quotes only a quote is special, and the curly ones count as quotes too.
_QUOTE = "['‘’‚‛]"
_WORD = re.compile(rf"'((?:{_QUOTE}{{2}}|(?!{_QUOTE}).)*)'|(\S+)")


def in_folder(words: Sequence[str], folder: str | None) -> str:
    if os.name == "nt":
        quoted = [word if shlex.quote(word) == word else powershell_quoted(word) for word in words]
        move = f"cd -LiteralPath {powershell_quoted(folder)}; " if folder else ""
        return move + " ".join(quoted)
    return (f"cd {shlex.quote(folder)} && " if folder else "") + shlex.join(words)


def powershell_quoted(text: str) -> str:
    return "'" + re.sub(_QUOTE, r"\g<0>\g<0>", text) + "'"


def powershell_words(line: str) -> list[str]:
    """Splits a line whose words are bare, or as `powershell_quoted` gives them."""
    return [bare or re.sub(rf"({_QUOTE})\1", r"\1", text) for text, bare in _WORD.findall(line)]
