"""Who is calling a tool: which coding agent, and in which of its sessions."""

import json
import os
from pathlib import Path

from fastmcp.server.dependencies import get_context

from crystal_mcp.system import caller
from crystal_mcp.text.values import dig, string

AGENTS = ("claude", "codex", "cursor", "trae", "copilot", "gemini", "opencode")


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
