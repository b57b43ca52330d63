"""Crystal's handlers among a client's hooks."""

from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from crystal_mcp.interfaces.clients import launch
from crystal_mcp.interfaces.clients.files import Values, section
from crystal_mcp.interfaces.clients.table import Hooks, shell_of
from crystal_mcp.text.values import dig, listed


@dataclass(frozen=True)
class Installed:
    event: str
    position: tuple[int, int]
    """Of its group in the event, and of itself in the group."""
    group: Values
    handler: Values
    words: list[str]


def installed(hooks: Hooks, values: Values) -> Iterator[Installed]:
    events = values.get("hooks")
    for event, groups in events.items() if isinstance(events, dict) else ():
        for i, group in enumerate(listed(groups)):
            for j, handler in enumerate(listed(dig(group, "hooks")) if hooks.grouped else [group]):
                words = launch.words_of(dig(handler, _command_key(hooks)))
                if launch.runs_crystal(words, "hook"):
                    yield Installed(event, (i, j), group, handler, words)


def install(hooks: Hooks, data_folder: Path, values: Values) -> None:
    """Ours go last and then stay put, since Codex trusts each hook by its position."""
    command = {_command_key(hooks): launch.hook_line(data_folder, shell_of(hooks))}
    present = list(installed(hooks, values))
    for one in present:
        one.handler.update(command)
    if hooks.versioned:
        values.setdefault("version", 1)
    for event, tools in hooks.events.items():
        if all(one.event != event for one in present):
            handler = ({"type": "command"} if hooks.typed else {}) | command
            group = {**({"matcher": tools} if tools else {}), "hooks": [handler]}
            groups = section(section(values, "hooks"), event, list)
            groups.append(group if hooks.grouped else handler)


def uninstall(hooks: Hooks, values: Values) -> None:
    """With whatever is then left empty."""
    for one in reversed(list(installed(hooks, values))):
        events, (group, handler) = values["hooks"], one.position
        if hooks.grouped and len(one.group["hooks"]) > 1:
            del one.group["hooks"][handler]
        else:
            del events[one.event][group]
        if not events[one.event]:
            del events[one.event]
        if not events:
            del values["hooks"]
        if values.keys() == {"version"}:
            values.clear()


def _command_key(hooks: Hooks) -> str:
    if not hooks.keyed_by_shell:
        return "command"
    return "bash" if shell_of(hooks) == "posix" else "powershell"
