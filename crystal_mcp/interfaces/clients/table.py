"""What differs between clients, as data. A new client is one entry in `known`."""

import shutil
import sys
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal

from crystal_mcp.errors import InvalidInput
from crystal_mcp.sources.editors.profile import settings_folders

Shell = Literal["posix", "powershell"]

_STARTS = {
    "claude-code": ("claude",),
    "codex": ("codex",),
    "cursor": ("cursor-agent",),
    "vscode": ("code", "chat"),
    "vscode-insiders": ("code-insiders", "chat"),
    "vscodium": ("codium", "chat"),
    "gemini": ("gemini", "--prompt-interactive"),
    "opencode": ("opencode", "--prompt"),
    "copilot-cli": ("copilot", "--interactive"),
}


@dataclass(frozen=True)
class Servers:
    """Where and how a client lists its MCP servers."""

    file: Path
    key: str = "mcpServers"
    defaults: Mapping[str, object] = field(default_factory=dict)
    """What a new entry holds besides the command."""
    variables: str = "env"
    has_args: bool = True
    """If not, `command` is the list of all the words."""
    splits_command: bool = False
    """Whether a space in the program's path breaks it."""


@dataclass(frozen=True)
class Hooks:
    file: Path
    events: Mapping[str, str | None]
    """Each with the tools that it is limited to."""
    grouped: bool = True
    """Whether an event lists groups of handlers, or the handlers themselves."""
    versioned: bool = False
    typed: bool = True
    windows_shell: Shell = "powershell"
    keyed_by_shell: bool = False
    """Whether the command goes under `bash` or `powershell`."""
    next_step: str = ""


@dataclass(frozen=True)
class Client:
    name: str
    display_name: str
    program: str
    signs: tuple[Path, ...]
    """Any of these, or the program on PATH, shows that it is installed."""
    servers: Servers
    skills: Path
    hooks: Hooks | None = None

    @property
    def start(self) -> tuple[str, ...] | None:
        """The words that open a session, whose first prompt is the next word."""
        return _STARTS.get(self.name)

    def is_installed(self, environ: Mapping[str, str]) -> bool:
        """The program is only looked for, never run."""
        return any(sign.exists() for sign in (*self.signs, self.servers.file)) or bool(
            shutil.which(self.program, path=environ.get("PATH", ""))
        )


def known(home: Path, environ: Mapping[str, str]) -> list[Client]:
    def moved(variable: str, usual: Path) -> Path:
        return Path(environ.get(variable) or usual).absolute()

    apps, shared_skills = settings_folders(home, environ)[0], home / ".agents/skills"
    claude = moved("CLAUDE_CONFIG_DIR", home / ".claude")
    codex = moved("CODEX_HOME", home / ".codex")
    gemini_home = moved("GEMINI_CLI_HOME", home)
    gemini = gemini_home / ".gemini/settings.json"
    opencode = moved("XDG_CONFIG_HOME", home / ".config") / "opencode"
    copilot = moved("COPILOT_HOME", home / ".copilot")
    start_and_prompt = dict.fromkeys(["SessionStart", "UserPromptSubmit"])

    def copilot_hooks(folder: Path) -> Hooks:
        events = dict.fromkeys(["sessionStart", "userPromptSubmitted"])
        file = folder / "hooks/crystal.json"
        return Hooks(file, events, grouped=False, versioned=True, keyed_by_shell=True)

    def vscode(name: str, display_name: str, program: str, app: str) -> Client:
        servers = Servers(apps / app / "User/mcp.json", "servers", {"type": "stdio"})
        hooks = copilot_hooks(home / ".copilot")
        return Client(name, display_name, program, (apps / app,), servers, shared_skills, hooks)

    def trae(name: str, app: str) -> Client:
        servers = Servers(apps / app / "User/mcp.json", splits_command=True)
        step = f"In {app}, turn hooks on under Settings > Hooks."
        hooks = Hooks(
            home / f".{name}/hooks.json", start_and_prompt, versioned=True, next_step=step
        )
        return Client(name, app, name, (apps / app,), servers, home / f".{name}/skills", hooks)

    return [
        Client(
            "claude-code",
            "Claude Code",
            "claude",
            (claude,),
            Servers(moved("CLAUDE_CONFIG_DIR", home) / ".claude.json", defaults={"type": "stdio"}),
            claude / "skills",
            Hooks(
                claude / "settings.json",
                start_and_prompt
                | {"PostToolUseFailure": "Bash", "PreToolUse": "Edit|MultiEdit|Write|NotebookEdit"},
                windows_shell="posix",
            ),
        ),
        Client(
            "codex",
            "Codex",
            "codex",
            (codex,),
            Servers(codex / "config.toml", "mcp_servers"),
            shared_skills,
            Hooks(
                codex / "hooks.json",
                start_and_prompt | {"PreToolUse": "apply_patch"},
                next_step="In Codex, type /hooks and trust crystal's. It skips them until then.",
            ),
        ),
        Client(
            "cursor",
            "Cursor",
            "cursor",
            (home / ".cursor", apps / "Cursor"),
            Servers(home / ".cursor/mcp.json"),
            shared_skills,
            # Its event for a prompt cannot add context.
            Hooks(
                home / ".cursor/hooks.json",
                {"sessionStart": None},
                grouped=False,
                versioned=True,
                typed=False,
            ),
        ),
        trae("trae", "Trae"),
        trae("trae-cn", "Trae CN"),
        vscode("vscode", "VS Code", "code", "Code"),
        vscode("vscode-insiders", "VS Code Insiders", "code-insiders", "Code - Insiders"),
        vscode("vscodium", "VSCodium", "codium", "VSCodium"),
        Client(
            "gemini",
            "Gemini CLI",
            "gemini",
            (gemini.parent,),
            Servers(gemini),
            gemini_home / ".agents/skills",
            Hooks(gemini, dict.fromkeys(["SessionStart", "BeforeAgent"])),
        ),
        Client(
            "opencode",
            "OpenCode",
            "opencode",
            (opencode,),
            Servers(
                next(opencode.glob("opencode.jsonc"), opencode / "opencode.json"),
                "mcp",
                {"type": "local"},
                variables="environment",
                has_args=False,
            ),
            shared_skills,
        ),
        Client(
            "copilot-cli",
            "Copilot CLI",
            "copilot",
            # Not the folder itself, where VS Code keeps hooks too.
            (copilot / "config.json", copilot / "session-state"),
            Servers(copilot / "mcp-config.json", defaults={"type": "local", "tools": ["*"]}),
            shared_skills,
            copilot_hooks(copilot),
        ),
    ]


def named(clients: list[Client], typed: str) -> Client:
    """By its name, its program or the name that people know it by."""
    plain = "-".join(typed.lower().replace("_", " ").split())
    for client in clients:
        if plain in (client.name, client.program, client.display_name.lower().replace(" ", "-")):
            return client
    names = ", ".join(client.name for client in clients)
    raise InvalidInput(f"There is no client {typed!r}. Use one of: {names}.")


def shell_of(hooks: Hooks) -> Shell:
    return hooks.windows_shell if sys.platform == "win32" else "posix"
