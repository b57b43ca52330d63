"""A scratch machine for setup to look at: no real client on its PATH, and no real Ollama."""

import pytest

from crystal_mcp.interfaces.clients import table


@pytest.fixture
def bare_machine(home, tmp_path, monkeypatch, fake_models):
    (programs := tmp_path / "bin").mkdir()
    monkeypatch.setenv("PATH", str(programs))
    monkeypatch.setenv("OLLAMA_HOST", fake_models.url)
    return programs


def install(home, *names):
    """Leaves the sign that each client's first run does. With no names, of every client."""
    clients = [c for c in table.known(home, {}) if c.name in names or not names]
    for client in clients:
        next(sign for sign in client.signs if sign.suffix != ".json").mkdir(
            parents=True, exist_ok=True
        )
    return clients


def tree(folder):
    return {file: file.read_bytes() for file in folder.rglob("*") if file.is_file()}
