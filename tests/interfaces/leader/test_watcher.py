"""A server's watcher: it misses nothing, and rests when there is nothing to do."""

import asyncio
from contextlib import closing

import apsw
import pytest

from crystal_mcp.ingest import importer
from crystal_mcp.interfaces.demo.transcripts import ClaudeSession
from crystal_mcp.interfaces.leader import watcher
from crystal_mcp.sources.reading import database
from tests.helpers.editors import composer, cursor_state, exchange, found_in_time, watching


@pytest.fixture
def reports(monkeypatch):
    """Of each import that has ended."""
    ended, run = [], importer.run

    async def recorded(*arguments):
        ended.append(await run(*arguments))
        return ended[-1]

    monkeypatch.setattr(importer, "run", recorded)
    return ended


@pytest.mark.parametrize("damaged", [False, True])
async def test_reading_a_database_does_not_wake_the_watcher_for_ever(
    crystal, home, reports, damaged
):
    state = composer(cursor_state(home), "c", exchange(0, "Why?", "Because."))
    with closing(apsw.Connection(str(state))) as editor:
        editor.pragma("journal_mode", "wal")
        if damaged:
            editor.execute("ALTER TABLE cursorDiskKV RENAME value TO other")
        else:
            composer(editor, "d", exchange(0, "And?", "No more."))
        async with watching(crystal):
            for _ in range(12):  # run as root, SQLite sets the owner at each opening
                state.with_name("state.vscdb-wal").chmod(0o644)
                await asyncio.sleep(0.1)
    assert len(reports) <= 4


async def test_a_locked_database_is_read_soon_after_it_is_released(
    crystal, home, reports, monkeypatch
):
    monkeypatch.setattr(database, "BUSY_MILLISECONDS", 1)
    state = composer(cursor_state(home), "c", exchange(0, "Why?", "Because."))
    with closing(apsw.Connection(str(state))) as editor:
        editor.execute("BEGIN EXCLUSIVE")
        async with watching(crystal), asyncio.timeout(10):
            assert reports[0].problems
            editor.execute("ROLLBACK")  # which writes nothing, and so sends no event
            assert await found_in_time(crystal, "Because") == ["c"]


async def test_a_folder_on_a_file_system_without_events_is_looked_at_often(
    crystal, home, tmp_path, monkeypatch
):
    session = ClaudeSession(tmp_path / "drive c").user("Hello.")
    (mounts := tmp_path / "mounts").write_text(
        f"/dev/sdc / ext4 rw 0 0\nC:\\134 {tmp_path}/drive\\040c 9p rw 0 0\n"
    )
    await crystal.change_settings({"sourceFolders.claude-code": str(tmp_path / "drive c")})

    async def silence(_, stop):
        await stop.wait()
        yield set()

    monkeypatch.setattr(watcher.changes, "under", silence)
    monkeypatch.setattr(watcher, "MOUNTS", mounts)
    monkeypatch.setattr(watcher, "RESCAN_SECONDS_WITHOUT_EVENTS", 0)
    async with watching(crystal), asyncio.timeout(10):
        session.reply("From Windows.")
        assert await found_in_time(crystal, "Windows") == [session.id]
