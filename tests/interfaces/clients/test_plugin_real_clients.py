"""The real Claude Code and Codex install the repository as a plug-in, with their own commands."""

import json
import subprocess
import sys

import pytest
from uv import find_uv_bin

from crystal_mcp.interfaces.clients import manifests, packaging, skills
from tests.conftest import MACHINE
from tests.helpers import plugin_trial
from tests.helpers.setup_trial import NO_RETRY

HOOK_OPENING = "crystal found past work that may apply"


@pytest.fixture(scope="module")
def trial(shared, tmp_path_factory):
    if sys.platform != "linux" or "CRYSTAL_TEST_CLIENTS" not in MACHINE:
        pytest.skip("needs Linux, and CRYSTAL_TEST_CLIENTS naming the .bin folder of the clients")
    home, scratch = tmp_path_factory.mktemp("home"), tmp_path_factory.mktemp("scratch")
    clone = scratch / "a clone"
    packaging.write(clone, packaging.source_files() | packaging.rendered(manifests.of_repository()))

    # The clients have no network, so the locked packages are put in uv's cache first.
    online = MACHINE | {
        "UV_PROJECT_ENVIRONMENT": str(scratch / "unused"),
        "UV_LINK_MODE": "symlink",
    }
    sync = ["sync", "-q", "--frozen", "--no-dev", "--no-install-project", "--no-compile-bytecode"]
    subprocess.run([find_uv_bin(), *sync, "-p", sys.executable], cwd=clone, env=online, check=True)
    cache = subprocess.check_output([find_uv_bin(), "cache", "dir"], env=online, text=True).strip()

    arguments = [shared / "tools", MACHINE["CRYSTAL_TEST_CLIENTS"], home, clone, cache]
    env = {"HOME": str(home), "PATH": MACHINE["PATH"], "PYTHONPATH": str(packaging.CLONE)}
    command = [sys.executable, plugin_trial.__file__, *arguments]
    return json.loads(subprocess.check_output(command, env=env, timeout=600))


def test_both_clients_install_it_and_get_the_lesson_the_skills_and_the_hooks(trial, home):
    """One test, since each worker that took a part of it would run the trial again."""
    for client in "codex", "claude":
        # The call names no folder, and Claude Code has not searched for the tool.
        assert NO_RETRY in trial[client]["answers"][0]
        assert all(skill.name in trial[client]["sent"] for skill in skills.folders(home))
        assert HOOK_OPENING in trial[client]["sent"]

    assert [place["parts"] for place in trial["setup"]["places"]] == [["plug-in"]]
    states = {finding["subject"]: finding["state"] for finding in trial["doctor"]["findings"]}
    assert states["Claude Code"] == states["Codex"] == "ok"
