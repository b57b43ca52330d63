"""Excluding a project at a terminal offers to forget what is already stored."""

import pytest

from crystal_mcp.interfaces.cli import base, settings
from crystal_mcp.interfaces.demo.transcripts import ClaudeSession
from tests.helpers.commands import in_this_process


@pytest.mark.parametrize(("answers", "is_kept"), [("n\n", True), ("y\ny\n", False)])
def test_the_offer_to_forget(cli, home, monkeypatch, answers, is_kept):
    session = ClaudeSession(home, cwd=home / "clients/acme").user("The zeppelin's mooring")
    cli("import")
    session.path.unlink()
    for module in settings, base:
        monkeypatch.setattr(module, "can_ask", lambda: True)

    done = in_this_process(["config", "set", "excludedProjects", "~/clients"], answers)
    assert done.returncode == 0 and "Forget them now?" in done.stderr
    cli("config", "unset", "excludedProjects")
    assert bool(cli("conversations")["items"]) == is_kept


def test_a_script_on_a_terminal_is_not_asked(cli, home, monkeypatch):
    ClaudeSession(home, cwd=home / "clients/acme").user("The zeppelin's mooring")
    cli("import")
    monkeypatch.setattr(base, "is_interactive", lambda: True)
    done = in_this_process(["config", "set", "excludedProjects", "~/clients"])
    assert done.returncode == 0 and "Forget them now?" not in done.stderr
