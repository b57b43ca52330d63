"""Works out all that setup would change, and only then changes it."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Literal

from crystal_mcp.interfaces.clients import files, hooks, servers, skills
from crystal_mcp.interfaces.clients.files import Change, Refused, Values
from crystal_mcp.interfaces.clients.table import Client

Part = Literal["server", "skills", "hooks"]
_Alterations = Iterator[tuple[Part, Path, Callable[[Values], None]]]


@dataclass
class Step:
    """One settings file, or one folder of skills. Clients may share it, and so may parts."""

    path: Path
    clients: list[str] = field(default_factory=list)
    parts: list[Part] = field(default_factory=list)
    changes: list[Change] = field(default_factory=list)
    kept: list[Path] = field(default_factory=list)
    """Skills that the user edited or linked."""
    refusal: str | None = None


def to_install(clients: Sequence[Client], data_folder: Path, *, with_hooks: bool) -> list[Step]:
    def alterations(client: Client) -> _Alterations:
        yield "server", client.servers.file, partial(servers.register, client.servers, data_folder)
        if with_hooks and client.hooks:
            yield "hooks", client.hooks.file, partial(hooks.install, client.hooks, data_folder)

    return _steps(clients, alterations, remove=False)


def to_remove(clients: Sequence[Client], everyone: Sequence[Client]) -> list[Step]:
    """What a client that stays connected also uses is left."""

    def alterations(client: Client) -> _Alterations:
        yield "server", client.servers.file, partial(servers.unregister, client.servers)
        if client.hooks:
            yield "hooks", client.hooks.file, partial(hooks.uninstall, client.hooks)

    staying = [client for client in everyone if client not in clients and _is_connected(client)]
    used = [client.skills for client in staying if client.skills]
    used += [client.hooks.file for client in staying if client.hooks]
    steps = _steps(clients, alterations, remove=True)
    return [step for step in steps if files.real(step.path) not in map(files.real, used)]


def apply(steps: Sequence[Step]) -> None:
    """A step that fails is marked as refused, and the others go on."""
    for step in steps:
        with _noting_refusal(step):
            for change in step.changes:
                files.apply(change)
            if step.changes and "skills" in step.parts:
                skills.remove_empty_folders(step.path)


def _steps(
    clients: Sequence[Client],
    alterations: Callable[[Client], _Alterations],
    *,
    remove: bool,
) -> list[Step]:
    steps: dict[Path, Step] = {}
    alters: dict[Path, list[Callable[[Values], None]]] = {}

    def note(client: Client, part: Part, path: Path) -> Path:
        # One step for two links to one place, or the second would find it changed.
        step = steps.setdefault(place := files.real(path), Step(path))
        step.clients = list(dict.fromkeys([*step.clients, client.display_name]))
        step.parts = list(dict.fromkeys([*step.parts, part]))
        return place

    for client in clients:
        for part, path, alter in alterations(client):
            alters.setdefault(note(client, part, path), []).append(alter)
        if client.skills:
            note(client, "skills", client.skills)
    for place, step in steps.items():
        with _noting_refusal(step):
            if place in alters:
                step.changes = list(filter(None, [files.change(step.path, *alters[place])]))
            else:
                _plan_skills(step, remove)
    return list(steps.values())


def _plan_skills(step: Step, remove: bool) -> None:
    for folder in skills.folders(step.path):
        if skills.is_users(folder):
            step.kept.append(folder)
        else:
            step.changes += skills.changes(folder, remove=remove)


def _is_connected(client: Client) -> bool:
    with suppress(Refused):
        return bool(servers.registered(client.servers, files.read(client.servers.file)))
    return False


@contextmanager
def _noting_refusal(step: Step) -> Iterator[None]:
    try:
        yield
    except Refused as reason:
        step.changes, step.refusal = [], str(reason)
