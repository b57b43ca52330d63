"""Makes text fit to leave the machine: redacted, and with `~` for the home folder."""

import re
from collections.abc import Callable
from functools import lru_cache
from pathlib import Path
from typing import Any

import msgspec

from crystal_mcp.sources.reading.outputs import cleaned

_HOME = re.compile(r"(?:/mnt/\w|[A-Za-z]:)?[/\\](?:home|Users)[/\\][^/\\]+")


def encoded(value: object, cwd: str | None) -> str:
    """As JSON, with every text in it made portable."""

    portable = portable_from(cwd)

    def within(value: Any) -> Any:
        if isinstance(value, str):
            return portable(value)
        if isinstance(value, list | tuple):
            return list(map(within, value))
        if isinstance(value, dict):
            return {name: within(item) for name, item in value.items()}
        return value

    return msgspec.json.encode(within(msgspec.to_builtins(value))).decode()


def portable_from(cwd: str | None) -> Callable[[str], str]:
    """A text is cleaned again, since the rules may have grown since it was stored."""
    homes = _homes(Path.home(), cwd)
    return lambda text: homes.sub("~", cleaned(text))


def at_home(folder: str | None) -> str | None:
    """A folder of the user's, as it is called on this machine."""
    if folder and re.match(r"~($|[/\\])", folder):
        return str(Path.home().joinpath(*re.split(r"[/\\]", folder)[1:]))
    return folder


@lru_cache
def _homes(home: Path, cwd: str | None) -> re.Pattern[str]:
    # A transcript may come from another machine, with another home.
    recorded = _HOME.match(cwd or "")
    homes = {str(home), str(home.resolve()), recorded[0] if recorded else ""} - {"", "/"}
    spellings = [
        r"(?:/|\\+)".join(map(re.escape, re.split(r"[/\\]", folder)))
        for folder in sorted(homes, key=len, reverse=True)
    ]
    # Not inside a longer path or name, but after an escaped line break or a flag such as -I.
    start = r"(?:(?<![\w.~])|(?<=[\\-][A-Za-z]))"
    return re.compile(rf"{start}(?:{'|'.join(spellings) or '(?!)'})(?![\w-]|\.\w)", re.I)
