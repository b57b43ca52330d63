"""What `crystal doctor` checks for each client."""

import shutil
from collections.abc import AsyncIterator
from copy import deepcopy
from functools import partial
from pathlib import Path

from crystal_mcp import __version__
from crystal_mcp.api import Crystal
from crystal_mcp.errors import CrystalError
from crystal_mcp.interfaces.clients import codex_trust, files, hooks, servers, skills, table
from crystal_mcp.interfaces.clients.findings import Finding, State
from crystal_mcp.interfaces.clients.servers import Registered
from crystal_mcp.interfaces.clients.table import Client, Hooks


async def clients(crystal: Crystal) -> AsyncIterator[Finding]:
    environ, folder = crystal.config.environ, crystal.config.folder
    found = [c for c in table.known(Path.home(), environ) if c.is_installed(environ)]
    if not found:
        remedy = "Install one, or name it with `crystal setup --client NAME`."
        yield Finding("Clients", "warning", "No coding client was found.", remedy)
    tried: dict[Registered, tuple[State, str, bool]] = {}
    for client in found:
        name, file = client.display_name, client.servers.file
        try:
            server = servers.registered(client.servers, files.read(file))
            if not server:
                yield Finding(name, "warning", "crystal is not registered.", _set_up(client))
                continue
            if server.is_enabled:
                if server not in tried:  # most clients run the same command
                    tried[server] = await _try(server, folder)
                state, detail, needs_setup = tried[server]
                yield Finding(name, state, detail, _set_up(client) if needs_setup else None)
            else:
                yield Finding(name, "warning", "crystal is turned off.", f"Turn it on in {file}.")
            yield _skills(client)
            if client.hooks:
                yield _hooks(client, client.hooks, folder)
        except files.Refused as reason:
            yield Finding(name, "fault", str(reason), f"Correct the file. {_set_up(client)}")


async def _try(server: Registered, folder: Path) -> tuple[State, str, bool]:
    """Last comes whether registering again would help."""
    from crystal_mcp.interfaces.clients import trial  # the MCP library takes a second to import

    try:
        answer = await trial.start(server)
    except CrystalError as error:
        return "fault", str(error), not isinstance(error, trial.Refusing)
    if files.real(answer.data_folder) != files.real(folder):
        return "fault", f"Its server uses another store, in {answer.data_folder}.", True
    if answer.version != __version__:
        return "warning", f"It runs crystal {answer.version}, and this is {__version__}.", True
    return "ok", f"The server starts and offers {answer.tools} tools.", False


def _skills(client: Client) -> Finding:
    finding = partial(Finding, f"{client.display_name} skills")
    if client.skills is None:
        return finding("ok", "It reads no folder of skills.")
    folders = skills.folders(client.skills)
    edited = [folder for folder in folders if skills.is_users(folder)]
    due = [
        folder.name
        for folder in folders
        if folder not in edited and any(skills.changes(folder, remove=False))
    ]
    if due:
        return finding("warning", f"Missing or out of date: {', '.join(due)}.", _set_up(client))
    yours = "".join(f" {folder.name} is your own version." for folder in edited)
    return finding("ok", f"In {client.skills}.{yours}")


def _hooks(client: Client, place: Hooks, folder: Path) -> Finding:
    finding = partial(Finding, f"{client.display_name} hooks")
    values = files.read(place.file)
    if not (present := list(hooks.installed(place, values))):
        return finding("off", "Not installed. `crystal setup` offers them.")
    for program in (hook.words[0] for hook in present):
        if Path(program).is_absolute() and not shutil.which(program):
            return finding("fault", f"They run {program}, which is gone.", _set_up(client))
    hooks.install(place, folder, wanted := deepcopy(values))
    if wanted != values:
        detail = "One is missing, or runs another crystal or data folder."
        return finding("warning", detail, _set_up(client))
    if values.get("disableAllHooks"):
        remedy = f"Remove disableAllHooks from {place.file}."
        return finding("warning", "All hooks are turned off.", remedy)
    if client.name == "codex":
        settings = files.read(client.servers.file)
        if not all(codex_trust.is_trusted(hook, place.file, settings) for hook in present):
            return finding("warning", "They are not trusted yet.", place.next_step)
    return finding("ok", f"On {', '.join(hook.event for hook in present)}.")


def _set_up(client: Client) -> str:
    return f"Run `crystal setup --client {client.name}`."
