"""What differs between clients, as data. A new client is one entry in `known`."""

import shutil
import sys
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal

from crystal_mcp.errors import InvalidInput
from crystal_mcp.sources.editors.profile import settings_folders
from crystal_mcp.sources.on_demand import CLINE_EXTENSION, ROO_EXTENSION, cline_data_folder

Shell = Literal["posix", "powershell", "none"]
"""With none, a hook may be a program and its arguments."""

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
    "pi": ("pi",),
    "oh-my-pi": ("omp",),
    "antigravity": ("agy", "-i"),
    "qwen": ("qwen", "--prompt-interactive"),
    "cline": ("cline", "--tui"),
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
    fails_closed: bool = False
    """Whether a hook that cannot run makes the client refuse the tool call."""
    is_script: bool = False
    """Whether the file is a JavaScript plug-in, and wholly ours."""
    next_step: str = ""


@dataclass(frozen=True)
class Client:
    name: str
    display_name: str
    program: str
    signs: tuple[Path, ...]
    """Any of these, or the program on PATH, shows that it is installed."""
    servers: Servers
    skills: Path | None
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
    pi = moved("PI_CODING_AGENT_DIR", home / ".pi/agent")
    qwen = moved("QWEN_HOME", home / ".qwen")
    kimi = moved("KIMI_CODE_HOME", home / ".kimi-code")
    cline = cline_data_folder(home, environ).absolute()
    copilot = moved("COPILOT_HOME", home / ".copilot")
    start_and_prompt = dict.fromkeys(["SessionStart", "UserPromptSubmit"])

    def copilot_hooks(folder: Path) -> Hooks:
        events = dict.fromkeys(["sessionStart", "userPromptSubmitted"])
        events |= {"preToolUse": "edit|create|apply_patch", "postToolUse": "bash|powershell"}
        file = folder / "hooks/crystal.json"
        return Hooks(
            file, events, grouped=False, versioned=True, keyed_by_shell=True, fails_closed=True
        )

    def vscode(name: str, display_name: str, program: str, app: str) -> Client:
        servers = Servers(apps / app / "User/mcp.json", "servers", {"type": "stdio"})
        hooks = copilot_hooks(home / ".copilot")
        return Client(name, display_name, program, (apps / app,), servers, shared_skills, hooks)

    def trae(name: str, app: str) -> Client:
        servers = Servers(apps / app / "User/mcp.json", splits_command=True)
        step = f"In {app}, turn hooks on under Settings > Hooks."
        events = start_and_prompt | {"PreToolUse": "Edit|Write", "PostToolUse": "RunCommand"}
        hooks = Hooks(home / f".{name}/hooks.json", events, versioned=True, next_step=step)
        return Client(name, app, name, (apps / app,), servers, home / f".{name}/skills", hooks)

    def like_opencode(name: str, display_name: str) -> Client:
        folder = moved("XDG_CONFIG_HOME", home / ".config") / name
        file = next(folder.glob(f"{name}.jsonc"), folder / f"{name}.json")
        servers = Servers(file, "mcp", {"type": "local"}, variables="environment", has_args=False)
        events = dict.fromkeys(["chat.message", "tool.execute.before", "tool.execute.after"])
        hooks = Hooks(folder / "plugins/crystal.js", events, is_script=True)
        return Client(name, display_name, name, (folder,), servers, shared_skills, hooks)

    def plain(name: str, display_name: str, program: str, folder: Path, file: str) -> Client:
        return Client(name, display_name, program, (folder,), Servers(folder / file), shared_skills)

    def extension(name: str, display_name: str, id: str, file: str) -> Client:
        folder = apps / "Code/User/globalStorage" / id
        return plain(name, display_name, name, folder, f"settings/{file}")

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
                | {"PostToolUseFailure": "Bash|PowerShell"}
                | {"PreToolUse": "Edit|MultiEdit|Write|NotebookEdit"},
                windows_shell="none",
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
                start_and_prompt | {"PreToolUse": "apply_patch", "PostToolUse": "Bash"},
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
            Hooks(
                home / ".cursor/hooks.json",
                dict.fromkeys(["sessionStart", "beforeSubmitPrompt"])
                | {"postToolUse": "Shell|Write", "postToolUseFailure": "Shell"},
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
            Hooks(
                gemini,
                dict.fromkeys(["SessionStart", "BeforeAgent"])
                | {"AfterTool": "run_shell_command|replace|write_file"},
            ),
        ),
        like_opencode("opencode", "OpenCode"),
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
        Client(
            "pi",
            "Pi",
            "pi",
            (pi,),
            # By default, only scripts that the model writes can reach a server's tools.
            Servers(pi / "mcp.json", defaults={"exposure": "direct"}),
            shared_skills,
        ),
        plain("oh-my-pi", "Oh My Pi", "omp", home / ".omp/agent", "mcp.json"),
        Client(
            "antigravity",
            "Antigravity",
            "agy",
            tuple(home / f".gemini/antigravity{app}" for app in ("", "-cli", "-ide")),
            Servers(home / ".gemini/config/mcp_config.json"),
            home / ".gemini/config/skills",
        ),
        Client(
            "qwen",
            "Qwen Code",
            "qwen",
            (qwen,),
            # By default, its model has to search for a server's tools.
            Servers(qwen / "settings.json", defaults={"alwaysLoadTools": True}),
            shared_skills,
            Hooks(
                qwen / "settings.json",
                start_and_prompt
                | {"PostToolUseFailure": "run_shell_command", "PostToolUse": "edit|write_file"},
            ),
        ),
        plain("kimi", "Kimi Code", "kimi", kimi, "mcp.json"),
        plain("cline", "Cline", "cline", cline, "settings/cline_mcp_settings.json"),
        extension("cline-vscode", "Cline in VS Code", CLINE_EXTENSION, "cline_mcp_settings.json"),
        extension("roo", "Roo Code", ROO_EXTENSION, "mcp_settings.json"),
        like_opencode("kilo", "Kilo Code"),
        Client(
            "claude-desktop",
            "Claude Desktop",
            "claude-desktop",
            (apps / "Claude",),
            Servers(apps / "Claude/claude_desktop_config.json"),
            None,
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
