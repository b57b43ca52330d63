"""Quoting for PowerShell, which `shlex` does not cover."""

import re

# Between single quotes only a quote is special, and the curly ones count as quotes too.
_QUOTE = "['‘’‚‛]"
_WORD = re.compile(rf"'((?:{_QUOTE}{{2}}|(?!{_QUOTE}).)*)'|(\S+)")


def quoted(text: str) -> str:
    return "'" + re.sub(_QUOTE, r"\g<0>\g<0>", text) + "'"


def words(line: str) -> list[str]:
    """Splits a line whose words are bare, or as `quoted` gives them."""
    return [bare or re.sub(rf"({_QUOTE})\1", r"\1", text) for text, bare in _WORD.findall(line)]
