"""Marks a handoff, so that the session which starts with it is not taken for the user's words."""

import re

RECEIVED = "Handoff from conversation "
"""With an id, this is all that is stored of one. Its text would only repeat that conversation."""
OPENING = "<crystal-handoff"

_OPENING_TAG = re.compile(r'<crystal-handoff from="([^"\n]{1,200})">')
_CLOSING_TAG = "</crystal-handoff>"
# Some clients attach the file that a prompt names in this way.
_FILE_MENTION = re.compile(r"(?<![\w\\])@")


def wrapped(text: str, source: str) -> str:
    text = _FILE_MENTION.sub(r"\\@", text.replace("</crystal-handoff", "< /crystal-handoff"))
    plain_id = re.sub(r'["\s<>]', "", source)[:200]
    return f'<crystal-handoff from="{plain_id}">\n{text}\n{_CLOSING_TAG}'


def split(prompt: str) -> tuple[str | None, str]:
    """What to store for the handoff in a prompt, if it has one, and the user's words round it."""
    opening = _OPENING_TAG.search(prompt)
    end = prompt.find(_CLOSING_TAG, opening.end()) if opening else -1
    if not opening or end < 0:
        return None, prompt
    typed = prompt[: opening.start()] + prompt[end + len(_CLOSING_TAG) :]
    return RECEIVED + opening[1], typed.strip()


def source_of(stored: str) -> str | None:
    return stored.removeprefix(RECEIVED) if stored.startswith(RECEIVED) else None
