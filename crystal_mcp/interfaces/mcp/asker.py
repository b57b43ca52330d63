"""Who is calling a tool: which coding agent, in which of its sessions, and in which folder."""

import json
import os
from pathlib import Path
from typing import Any

from fastmcp.server.dependencies import get_context
from fastmcp.server.middleware import CallNext, Middleware, MiddlewareContext

from crystal_mcp.sources.editors.profile import path_of
from crystal_mcp.system import caller
from crystal_mcp.text.values import dig, string

AGENTS = ("claude", "codex", "cursor", "trae", "copilot", "gemini", "opencode")
CODEX_STATE = "codex/sandbox-state-meta"
"""To a server that names this capability, Codex tells the session's folder with each call."""


class InAskersFolder(Middleware):
    """Most clients start a plug-in's server in the plug-in's folder, which is nobody's project."""

    async def on_call_tool(
        self, context: MiddlewareContext[Any], call_next: CallNext[Any, Any]
    ) -> Any:
        request = get_context().request_context
        folder = path_of(dig(request and request.meta, CODEX_STATE, "sandboxCwd"))
        if caller.is_elsewhere() or not (folder or _is_in_plugin_folder()):
            return await call_next(context)
        # A client that was started from a shell has passed on where that was.
        with caller.elsewhere(folder or os.environ.get("PWD")):
            return await call_next(context)


def _is_in_plugin_folder() -> bool:
    """A clone in which the user is at work does not count."""
    root, folder = os.environ.get("CRYSTAL_PLUGIN_ROOT"), caller.folder()
    return bool(root and Path(root).resolve() == folder and os.environ.get("PWD") != str(folder))


class Asker:
    """Make it as the server starts, while its variables are still true."""

    def __init__(self) -> None:
        self._first_session = os.environ.get("CLAUDE_CODE_SESSION_ID")
        self._state_file = _state_file_of(self._first_session) if self._first_session else None

    def agent(self) -> str | None:
        """By the name that the client gives itself, such as codex-mcp-client."""
        hello = get_context().session.client_params
        name = hello.client_info.name.lower() if hello else ""
        return next((agent for agent in AGENTS if agent in name), None)

    def session(self) -> str | None:
        """Where the client tells. Codex does so in each request."""
        request = get_context().request_context
        thread = dig(request and request.meta, "threadId")
        if isinstance(thread, str):
            return thread
        if caller.is_elsewhere():
            return None
        # Claude Code keeps its servers through /clear and /resume, so the variable goes stale.
        return (self._state_file and _session_in(self._state_file)) or self._first_session


def _state_file_of(session: str) -> Path | None:
    """Each Claude Code process keeps its present session in `sessions/PID.json`.

    A launcher such as uvx may stand between it and this process. Then its file is the one that
    agrees with our variables: in the socket's name, which outlasts a /clear, or in the session.
    """
    folder = Path(os.environ.get("CLAUDE_CONFIG_DIR") or Path.home() / ".claude") / "sessions"
    of_parent = folder / f"{os.getppid()}.json"
    if _session_in(of_parent):
        return of_parent
    files, socket = list(folder.glob("*.json")), os.environ.get("CLAUDE_CODE_MESSAGING_SOCKET")
    matching = [file for file in files if socket and _read(file, "messagingSocketPath") == socket]
    matching = matching or [file for file in files if _session_in(file) == session]
    # One that was killed has left its file behind, so the latest to start is ours.
    return max(matching, key=_started_at, default=None)


def _session_in(file: Path) -> str | None:
    return string(_read(file, "sessionId")) or None


def _started_at(file: Path) -> int:
    started = _read(file, "startedAt")
    return started if isinstance(started, int) else 0


def _read(file: Path, field: str) -> object:
    try:
        return dig(json.loads(file.read_bytes()), field)
    except (OSError, ValueError):
        return None
