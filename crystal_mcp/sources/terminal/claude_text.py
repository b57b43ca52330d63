"""Tells a person's words from what Claude Code adds to, or sends as, a user's message."""

import re

from crystal_mcp.sources.base import Role
from crystal_mcp.sources.thread import IMAGE_ONLY

_NOT_TYPED = (
    "<task-notification>",
    "<agent-notification>",
    "<bash-notification>",
    "<local-command-",
    "<bash-stdout>",
    "<bash-stderr>",
    "<user-prompt-submit-hook>",
    "[Request interrupted by user",
    "Caveat: The messages below",
    "This session is being continued from a previous conversation",
)
_INJECTED = ("system-reminder", "ide_opened_file", "ide_selection", "ide_diagnostics")
_PASTE_MARK = re.compile(r"</?pasted_content(?: [^<>]{0,80})?>")
# These steer the client, and the model never sees them.
_CLIENT_COMMANDS = frozenset(
    """/agents /clear /compact /config /context /cost /doctor /effort /exit /export /help /hooks
    /ide /login /logout /mcp /memory /model /permissions /plugin /quit /release-notes /rename
    /resume /rewind /skills /status /theme /usage""".split()
)


def prompt(text: str, *, image: bool = False) -> tuple[Role, str] | None:
    """What opens a turn in a user's message, if anything does."""
    text = words(text)
    if text.startswith(("<command-name>", "<command-message>")):
        name = tagged("command-name", text) or "/" + (tagged("command-message", text) or "")
        arguments = (tagged("command-args", text) or "").strip()
        if name in _CLIENT_COMMANDS and (name != "/compact" or not arguments):
            return None
        return ("user", f"{name} {arguments}") if arguments else ("context", name)
    return ("user", text or IMAGE_ONLY) if text or image else None


def words(text: str) -> str:
    for tag in _INJECTED:
        text = without(tag, text)
    text = _PASTE_MARK.sub("", text).strip()
    return "" if text.startswith(_NOT_TYPED) else text


def without_reminders(output: str) -> str:
    return without("system-reminder", output)


def shell_output(text: str) -> str | None:
    """The output of a command that the user ran with `!`."""
    if not text.startswith(("<bash-stdout>", "<bash-stderr>")):
        return None
    return "\n".join(filter(None, (tagged("bash-stdout", text), tagged("bash-stderr", text))))


def subagent_report(text: str) -> str | None:
    return tagged("result", text) if text.startswith("<task-notification>") else None


def tagged(tag: str, text: str, *, opening: bool = False) -> str | None:
    before, found, rest = text.partition(f"<{tag}>")
    return rest.partition(f"</{tag}>")[0] if found and not (opening and before) else None


def without(tag: str, text: str) -> str:
    # Not a regular expression: a text full of unclosed tags would take quadratic time.
    kept, position = [], 0
    while (start := text.find(f"<{tag}>", position)) >= 0:
        if (end := text.find(f"</{tag}>", start)) < 0:
            break
        kept.append(text[position:start])
        position = end + len(tag) + 3
    return "".join([*kept, text[position:]]) if kept else text
