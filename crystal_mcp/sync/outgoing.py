"""Makes text fit to leave the machine: redacted, and with `~` for the home folder."""

import re
from functools import lru_cache
from pathlib import Path
from typing import Any

import msgspec

from crystal_mcp.redact import redact

_HOME = re.compile(r"(?:/mnt/\w|[A-Za-z]:)?[/\\](?:home|Users)[/\\][^/\\]+")


def encoded(value: object, cwd: str | None) -> str:
    """As JSON. It is redacted again, since the rules may have grown since it was stored."""
    # A transcript may come from another machine, with another home.
    recorded = _HOME.match(cwd or "")
    homes = _pattern(Path.home(), recorded[0] if recorded else "")

    def portable(value: Any) -> Any:
        if isinstance(value, str):
            return homes.sub("~", redact(value))
        if isinstance(value, list | tuple):
            return list(map(portable, value))
        if isinstance(value, dict):
            return {name: portable(item) for name, item in value.items()}
        return value

    return msgspec.json.encode(portable(msgspec.to_builtins(value))).decode()


def at_home(folder: str | None) -> str | None:
    """A folder of the user's, as it is called on this machine."""
    if folder and re.match(r"~($|[/\\])", folder):
        return str(Path.home().joinpath(*re.split(r"[/\\]", folder)[1:]))
    return folder


@lru_cache
def _pattern(home: Path, recorded: str) -> re.Pattern[str]:
    homes = {str(home), str(home.resolve()), recorded} - {"", "/"}
    spellings = [
        r"(?:/|\\+)".join(map(re.escape, re.split(r"[/\\]", folder)))
        for folder in sorted(homes, key=len, reverse=True)
    ]
    # Not inside a longer path or name, but after an escaped line break or a flag such as -I.
    start = r"(?:(?<![\w.~])|(?<=[\\-][A-Za-z]))"
    return re.compile(rf"{start}(?:{'|'.join(spellings) or '(?!)'})(?![\w-]|\.\w)", re.I)
