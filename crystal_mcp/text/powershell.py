"""Quoting for PowerShell, which `shlex` does not cover."""


def quoted(text: str) -> str:
    """Between single quotes only a quote is special, and the curly ones count as quotes too."""
    return "'" + "".join(c * 2 if c in "'‘’‚‛" else c for c in text) + "'"
