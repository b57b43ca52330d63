"""The markup that Claude Code uses inside messages: commands, shell output and reminders."""

from crystal_mcp.sources.base import Role
from crystal_mcp.sources.thread import IMAGE_ONLY
from crystal_mcp.text import prompts

# These steer the client, and the model never sees them.
_CLIENT_COMMANDS = frozenset(
    """/agents /clear /compact /config /context /cost /doctor /effort /exit /export /help /hooks
    /ide /login /logout /mcp /memory /model /permissions /plugin /quit /release-notes /rename
    /resume /rewind /skills /status /theme /usage""".split()
)


def prompt(*blocks: str, image: bool = False) -> tuple[Role, str] | None:
    """What opens a turn in a user's message, if anything does."""
    text = words(*blocks)
    if prompts.is_from_agent(text):
        return "context", text
    if text.startswith(("<command-name>", "<command-message>")):
        name = tagged("command-name", text) or "/" + (tagged("command-message", text) or "")
        arguments = (tagged("command-args", text) or "").strip()
        if name in _CLIENT_COMMANDS and (name != "/compact" or not arguments):
            return None
        return ("user", f"{name} {arguments}") if arguments else ("context", name)
    return ("user", text or IMAGE_ONLY) if text or image else None


def words(*blocks: str) -> str:
    return "\n".join(filter(None, map(prompts.unwrapped, blocks)))


def without_reminders(output: str) -> str:
    """The client appends them after a blank line. Anywhere else, the tag is the tool's output."""
    return prompts.without_trailing(output, ("system-reminder",), "\n\n")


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
