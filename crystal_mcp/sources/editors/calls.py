"""Puts an editor's tool calls in the terms that `tools.describe` knows."""

from collections.abc import Mapping

from crystal_mcp.sources.base import Action
from crystal_mcp.sources.thread import Thread
from crystal_mcp.sources.values import decoded


class Toolset:
    def __init__(self, tools: Mapping[Action, str], keys: Mapping[str, str]) -> None:
        """Each gives the editor's own names, with spaces between them, under the common name."""
        self._actions = {name: action for action, own in tools.items() for name in own.split()}
        self._keys = {name: key for key, own in keys.items() for name in own.split()}

    def call(self, thread: Thread, id: str, tool: str, arguments: object, at: int | None) -> None:
        arguments = decoded(arguments)
        if isinstance(arguments, dict):
            arguments = {self._keys.get(key, key): value for key, value in arguments.items()}
        thread.call(id, tool, arguments, at, self._actions.get(tool))


def answer(
    thread: Thread, call: str, text: str, at: int | None, *, code: object = None, failed: bool
) -> None:
    """Editors often keep no result, and then none is made up."""
    exit_code = code if isinstance(code, int) else None
    if text or failed or exit_code is not None:
        thread.result(call, text, at, exit_code=exit_code, failed=failed)
