"""After `crystal setup`, the real Claude Code and Codex share one memory."""

import json
import subprocess
import sys

import pytest

from crystal_mcp.interfaces.clients import skills
from tests.conftest import MACHINE
from tests.helpers import setup_trial


@pytest.fixture(scope="module")
def trial(shared, tmp_path_factory):
    if sys.platform != "linux" or "CRYSTAL_TEST_CLIENTS" not in MACHINE:
        pytest.skip("needs Linux, and CRYSTAL_TEST_CLIENTS naming the .bin folder of the clients")
    home = tmp_path_factory.mktemp("home")
    arguments = [shared / "tools", MACHINE["CRYSTAL_TEST_CLIENTS"], home]
    env = {"HOME": str(home), "PATH": MACHINE["PATH"]}
    command = [sys.executable, setup_trial.__file__, *arguments]
    return json.loads(subprocess.check_output(command, env=env, timeout=600))


def first_block(answer):
    return json.JSONDecoder().raw_decode(answer, answer.index("{"))[0]


def states(report):
    return {finding["subject"]: finding["state"] for finding in report["findings"]}


def test_codex_recalls_in_another_worktree_what_claude_code_wrote(trial):
    receipt = first_block(trial["write"]["answers"][1])
    assert receipt["decision"] == "created"
    [memory] = first_block(trial["recall"]["answers"][0])["project_memories"]
    assert memory["note_id"] == receipt["note_id"]
    assert memory["resolution"] == "Give each worker its own database file."


def test_codex_may_write_a_memory_with_nobody_there_to_approve(trial):
    assert '"decision":"created"' in trial["codex_write"]["answers"][0]


@pytest.mark.parametrize("client", ["claude_hooks", "codex_hooks"])
def test_the_brief_and_a_match_for_the_prompt_reach_the_model(trial, client):
    assert "Give each worker its own database file." in trial[client]["sent"]
    assert "Start the broker before the suite." in trial[client]["sent"]


def test_a_failed_command_brings_its_fix_to_claude_code(trial):
    assert "Install the grooming extra." in trial["claude_hooks"]["sent"]
    assert "Install the grooming extra." not in trial["codex_hooks"]["sent"]


def test_both_clients_offer_the_skills(trial, home):
    for skill in skills.folders(home):
        assert skill.name in trial["write"]["sent"] and skill.name in trial["recall"]["sent"]


def test_the_doctor_knows_whether_codex_trusts_the_hooks(trial):
    assert states(trial["doctor_before_trust"])["Codex hooks"] == "warning"
    assert set(states(trial["doctor"]).values()) == {"ok", "off"}
    assert states(trial["doctor"])["Codex hooks"] == "ok"


def test_the_clients_own_saves_leave_nothing_to_redo_and_removal_reaches_them(trial):
    assert not any(place["changes"] for place in trial["again"]["places"])
    for listed in trial["listed_after_removal"]:
        assert "No MCP servers" in listed


@pytest.mark.parametrize("client", ["claude_edit", "codex_edit"])
def test_a_lesson_on_the_function_comes_with_its_edit(trial, client):
    _, _, told = trial[client]["sent"].partition("on the code being edited")
    assert setup_trial.NO_RETRY in told
    assert all("retry(invoice)" in text for text in trial["edited"])


def test_a_lesson_that_is_no_note_reaches_claude_code_with_the_prompt(trial):
    _, _, told = trial["claude_edit"]["sent"].partition("past work that may apply")
    assert f'The agent, 2026-03-14: \\"{setup_trial.PARCELS}' in told
