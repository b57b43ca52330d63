"""The package works away from the checkout, from a wheel and from a git URL."""

import json
import subprocess
import sys
import sysconfig
from pathlib import Path

import pytest

from crystal_mcp.interfaces.demo.transcripts import ClaudeSession
from tests.helpers.installing import copy_of_checkout, uv, wheel
from tests.helpers.repositories import git
from tests.helpers.stdio import Server


def git_url(folder):
    copy_of_checkout(folder)
    for command in (["init"], ["add", "."], ["commit", "-m", "Release"]):
        git(folder, *command)
    return f"git+{folder.as_uri()}"


@pytest.mark.parametrize("package", [wheel, git_url])
def test_an_installed_copy_imports_and_searches(home, tmp_path, monkeypatch, package):
    venv = tmp_path / "venv"
    paths = sysconfig.get_paths("venv", {"base": venv, "platbase": venv})
    uv("venv", "--python", sys.executable, venv)
    uv("pip", "install", "--python", venv, "--no-deps", package(tmp_path / "package"))
    # Lends the dependencies. The `.pth` file that leads to the checkout is not followed from here.
    Path(paths["purelib"], "dependencies.pth").write_text(sysconfig.get_path("purelib"))
    crystal = Path(paths["scripts"], "crystal")
    monkeypatch.chdir(home)

    session = ClaudeSession(home).user("The zeppelin is late")
    assert json.loads(subprocess.check_output([crystal, "import"]))["imported"] == 1
    [hit] = json.loads(subprocess.check_output([crystal, "search", "zeppelin"]))
    assert hit["conversation_id"] == session.id
    with Server([crystal, "mcp"]) as server:
        server.open()
        assert server.search("zeppelin") == [session.id]
