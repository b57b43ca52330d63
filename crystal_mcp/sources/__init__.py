"""The tools whose history crystal imports. A new tool is one module and one line here."""

from collections.abc import Iterator
from functools import cache
from pathlib import Path
from pkgutil import resolve_name

from crystal_mcp.config import Config
from crystal_mcp.errors import InvalidInput
from crystal_mcp.sources.base import Source

# Named, not imported, so that a search loads no parser that it does not need.
REGISTRY = {
    "claude-code": "crystal_mcp.sources.claude_code:ClaudeCode",
    # Before Codex, which would recognise Trae CLI's files as its own.
    "trae": "crystal_mcp.sources.trae:Trae",
    "codex": "crystal_mcp.sources.codex:Codex",
    "cursor": "crystal_mcp.sources.cursor:Cursor",
    "copilot": "crystal_mcp.sources.copilot:Copilot",
    "gemini": "crystal_mcp.sources.gemini:Gemini",
    "opencode": "crystal_mcp.sources.opencode:OpenCode",
    "copilot-cli": "crystal_mcp.sources.copilot_cli:CopilotCli",
    "chatgpt": "crystal_mcp.sources.exports.chatgpt:ChatGpt",
    "claude-ai": "crystal_mcp.sources.exports.claude_ai:ClaudeAi",
}


def known_name(name: str) -> str:
    """A source's name as registered, from the way a user typed it."""
    typed = "-".join(name.lower().replace("_", " ").split())
    typed = "claude-code" if typed == "claude" else typed
    if typed not in REGISTRY:
        raise InvalidInput(f"There is no source {name!r}. Use one of: {', '.join(REGISTRY)}.")
    return typed


@cache
def source_named(name: str) -> Source:
    source: Source = resolve_name(REGISTRY[known_name(name)])()
    return source


def enabled_sources(config: Config) -> Iterator[tuple[Source, list[Path]]]:
    """Each source that is turned on, with the places to read it from."""
    settings = config.load()
    for name in REGISTRY:
        if settings.enabled_sources is None or name in settings.enabled_sources:
            source = source_named(name)
            chosen = [Path(folder).expanduser() for folder in settings.source_folders.get(name, ())]
            yield source, chosen or source.detect(Path.home(), config.environ)
