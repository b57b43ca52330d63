"""A row of the shared log, how notes are named there, and how text is made fit to go in it.

Text that leaves the machine is redacted, and has `~` for the home folder.
"""

import re
from collections.abc import Callable
from functools import lru_cache
from pathlib import Path
from typing import Annotated, Any, NamedTuple
from urllib.parse import quote, unquote

import msgspec
from msgspec import Meta

from crystal_mcp.redact import redact
from crystal_mcp.sources.reading.outputs import cleaned

LONGEST_LABEL = 1000

Time = Annotated[int, Meta(ge=0, lt=253_402_214_400_000)]
Clock = Annotated[int, Meta(ge=1, lt=1 << 53)]

_HOME = re.compile(r"(?:/mnt/\w|[A-Za-z]:)?[/\\](?:home|Users)[/\\][^/\\]+")


class Entry(NamedTuple):
    kind: str
    owner: str
    subject: str
    part: str = ""
    project: str = ""
    target_owner: str | None = None
    target: str | None = None
    target_project: str | None = None
    body: str = ""
    evidence: str | None = None


class Arrival(NamedTuple):
    position: int
    author: str
    entry: Entry


def local_uuid(owner: str, subject: str, me: str) -> str:
    """Two members can make the same fix card, so a teammate's uuid carries their name here."""
    if not (0 < len(subject) <= 64 and subject.replace("-", "").isalnum()):
        raise ValueError("not the id of a note")
    return subject if owner == me else f"{subject}@{quote(owner, safe='')}"


def shared_name(uuid: str, me: str) -> tuple[str, str]:
    """A note's owner, and its id on the server. The reverse of `local_uuid`."""
    subject, _, owner = uuid.partition("@")
    return unquote(owner) or me, subject


def label(text: str | None) -> str | None:
    """A short text beside a note or a message, redacted and limited in length."""
    return text and redact(text).replace("\0", "")[:LONGEST_LABEL]


def portable_json(value: object, cwd: str | None) -> str:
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
    """A function that redacts a text again, as redaction may have improved, and hides the home."""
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
