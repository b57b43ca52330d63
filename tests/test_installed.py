"""The package works away from the checkout, from a wheel and from a git URL."""

import json
import shutil
import subprocess
import sys
import sysconfig
from pathlib import Path

import pytest
from uv import find_uv_bin

from crystal_mcp.interfaces.demo.transcripts import ClaudeSession
from tests.conftest import MACHINE
from tests.helpers.repositories import git
from tests.helpers.stdio import Server

CHECKOUT = Path(__file__).parent.parent


def uv(*arguments):
    """With the machine's own variables, which say where packages come from."""
    done = subprocess.run([find_uv_bin(), *arguments], env=MACHINE, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return done.stdout


def wheel(folder):
    uv("build", "--wheel", "--python", sys.executable, "--out-dir", folder, CHECKOUT)
    return next(folder.glob("*.whl"))


def copy_of_checkout(folder):
    shutil.copytree(CHECKOUT, folder, ignore=shutil.ignore_patterns(".*", "__pycache__"))
    shutil.copy(CHECKOUT / ".gitignore", folder)
    return folder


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
