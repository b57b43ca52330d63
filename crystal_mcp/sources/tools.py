"""Tool calls in one shape, whichever agent made them: an action, readable text, and files."""

import re
import shlex
from collections.abc import Mapping
from typing import Any, NamedTuple

from crystal_mcp.redact import redact
from crystal_mcp.sources.base import Action
from crystal_mcp.text.values import as_text, decoded


class Toolset:
    """One agent's own names for its tools and their arguments, with spaces between them."""

    def __init__(self, tools: Mapping[Action, str], keys: Mapping[str, str] | None = None) -> None:
        """The common keys are `command`, `file_path`, `old_string`, `new_string`, `content`
        and, for a patch, `input`.
        """
        self._actions = {name: action for action, own in tools.items() for name in own.split()}
        self._keys = {name: key for key, own in (keys or {}).items() for name in own.split()}

    def action(self, tool: str) -> Action | None:
        return self._actions.get(tool)

    def arguments(self, given: object) -> object:
        """Under the common keys, and decoded if they were kept as a string of JSON."""
        arguments = decoded(given)
        if not isinstance(arguments, dict):
            return arguments
        return {self._keys.get(key, key): value for key, value in arguments.items()}


_COMMON = Toolset(
    {
        "shell": "bash powershell shell shell_command exec_command local_shell container.exec",
        "edit": "edit multiedit write notebookedit apply_patch",
        "read": "read notebookread view_image",
        "search": "grep glob ls",
        "agent": "task agent spawn_agent taskoutput",
        "web": "webfetch websearch web_search",
    }
)
_PATH_KEYS = ("file_path", "notebook_path", "path")
_OWN_TOOL = re.compile(
    r"(?:^|[_.-])(?:chat)?crystal(?:-mcp)?[_.]|(?:search_knowledge|recall_for_task|write_task_memory)$"
)
_OWN_COMMAND = re.compile(
    r"(?:^|[\s/;&|(])crystal(?: --?[\w-]+)* "
    r"(?:search|show|conversations|history|handoff|fix|why|how|recall|notes)\b"
)
_PATCHED_FILE = re.compile(r"^\*\*\* (?:(?:Add|Update|Delete) File|Move to): (.+)$", re.M)
_SHELL_FLAGS = ("-c", "-lc", "-Command")


class Call(NamedTuple):
    action: Action
    text: str
    files: list[str]


def describe(tool: str, arguments: object, action: Action | None = None) -> Call:
    """A command as its command line, an edit as a diff, and the rest as `name: value` lines."""
    action = action or _COMMON.action(tool.lower()) or "other"
    action = "memory" if _OWN_TOOL.search(tool) else action
    if not isinstance(arguments, dict):
        text = as_text(arguments)
        return _command(text) if action in ("shell", "edit") else Call(action, text, [])
    if action == "shell" and (command := arguments.get("command") or arguments.get("cmd")):
        return _command(command_line(command))
    path = next((value for key in _PATH_KEYS if isinstance(value := arguments.get(key), str)), None)
    if action == "edit" and path and (diff := _edits(arguments)):
        return Call(action, f"*** Update File: {path}\n{diff}", [path])
    if action == "edit" and isinstance(patch := arguments.get("input"), str):
        return _command(patch)
    text = "\n".join(f"{name}: {as_text(value)}" for name, value in arguments.items())
    return Call(action, text, [path] if path and action in ("edit", "read") else [])


def command_line(command: object) -> str:
    """What the agent ran, without the `bash -lc` round it."""
    if not isinstance(command, list):
        return as_text(command)
    words = [as_text(word) for word in command]
    if (len(words) > 2 and words[-2] in _SHELL_FLAGS) or words[:1] == ["apply_patch"]:
        return words[-1]
    return shlex.join(map(redact, words))  # first, since quoting again would disguise a secret


def marked(sign: str, text: str) -> str:
    """`text` as the added or removed lines of a diff."""
    return sign + text.removesuffix("\n").replace("\n", "\n" + sign)


def _command(text: str) -> Call:
    if "*** Begin Patch" in text:
        return Call("edit", text, [path.strip() for path in _PATCHED_FILE.findall(text)])
    return Call("memory" if "crystal" in text and _OWN_COMMAND.search(text) else "shell", text, [])


def _edits(arguments: Mapping[str, Any]) -> str:
    """Each edit is a hunk of its own, so that its lines are not taken for the next one's."""
    edits = arguments.get("edits")
    listed = edits if isinstance(edits, list) else [arguments]
    return "\n@@\n".join(filter(None, (_hunk(edit) for edit in listed if isinstance(edit, dict))))


def _hunk(edit: Mapping[str, Any]) -> str:
    sides = ("-", "old_string"), ("+", "new_string"), ("+", "content")
    texts = ((sign, as_text(edit.get(key))) for sign, key in sides)
    return "\n".join(marked(sign, text) for sign, text in texts if text)
