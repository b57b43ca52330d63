"""What differs on Windows and macOS, as far as any system can show it."""

from crystal_mcp.memory import checkout
from crystal_mcp.memory.location import ProjectLocation
from crystal_mcp.text import times


def test_a_drive_is_the_same_in_either_case(tmp_path):
    (tmp_path / "cart.py").touch()
    recorded, folder = "C:\\work\\gone\\cart.py", "c:\\work\\gone"

    assert checkout.locate(tmp_path, recorded, folder) == "cart.py"
    assert ProjectLocation(folder=folder).relative(recorded) == "cart.py"


def test_a_time_that_windows_cannot_show_counts_as_none():
    assert times.recorded("2999-12-31T00:00:00Z")
    assert times.recorded("3002-01-01T00:00:00Z") is None


def test_the_demo_runs_in_a_western_code_page(cli, monkeypatch):
    monkeypatch.setenv("PYTHONIOENCODING", "ascii")

    assert "Nothing was kept" in cli("demo")
