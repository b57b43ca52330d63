"""Recognises the sessions in which another memory tool has a model watch or sum up a real one.

They repeat that session's words, often hundreds of times, and would bury it.
"""

import re

from crystal_mcp.sources.base import Session

REASON = "session of another memory tool"
OPENING_CHARACTERS = 1000

_RELAYED_EVENTS = re.compile(r"^\s*<(?:observed_\w+|\w*primary_session)>", re.M)
_ROLE = re.compile(
    r"(?:You are|Hello,?) [^.\n]{0,80}?\b(?:observer|memory[ -](?:agent|extract|writ|keep|curat))"
    r"|Context: This summary will be shown in a list",
    re.I,
)
_SUBJECT = re.compile(r"session|conversation|transcript|\bmem(?:ory|ories)?\b", re.I)
_OWN_FOLDER = re.compile(r"[/\\]\.[\w-]*(?:\bmem\b|memory|observer)[\w-]*(?:[/\\]|$)", re.I)


def is_observer(session: Session, first_prompt: str) -> bool:
    """One sign is enough for a scripted run. Where the client does not say, two are needed."""
    if session.scripted is False:
        return False
    opening = first_prompt[:OPENING_CHARACTERS]
    signs = [
        _RELAYED_EVENTS.search(first_prompt),
        _ROLE.match(opening) and _SUBJECT.search(opening),
        _OWN_FOLDER.search(session.cwd or ""),
    ]
    return sum(map(bool, signs)) >= (1 if session.scripted else 2)
