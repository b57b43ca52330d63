"""A server's watcher: it misses nothing, and rests when there is nothing to do."""

import asyncio
from contextlib import closing
from types import SimpleNamespace

import apsw
import pytest

from crystal_mcp.ingest import importer
from crystal_mcp.interfaces.demo.transcripts import ClaudeSession
from crystal_mcp.interfaces.leader import watcher
from crystal_mcp.models import Import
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


async def test_a_change_that_is_never_announced_is_found_by_a_rescan(crystal, home, monkeypatch):
    async def silence(*_, stop_event, **__):
        await stop_event.wait()
        yield set()

    session = ClaudeSession(home).user("Hello.")
    monkeypatch.setattr(watcher, "awatch", silence)
    monkeypatch.setattr(watcher, "RESCAN_SECONDS", 0)
    monkeypatch.setattr(watcher, "LOOK_SECONDS", 0.05)
    async with watching(crystal):
        session.reply("From Windows.")
        assert await found_in_time(crystal, "Windows") == [session.id]


def test_rescans_come_often_only_while_they_find_something(monkeypatch):
    clock = SimpleNamespace(now=0, monotonic=lambda: clock.now)
    monkeypatch.setattr(watcher, "time", clock)
    rescans = watcher._Rescans()

    def pause_after(imported, has_events=True):
        rescans.done(Import(imported=imported))
        start = clock.now
        while not rescans.is_due(has_events=has_events):
            clock.now += 1
        return clock.now - start

    found = 9, 0, 1, 1, 0, 0, 0, 0, 0, 0
    assert list(map(pause_after, found)) == [120, 120, 5, 5, 10, 20, 40, 80, 120, 120]
    assert pause_after(0, has_events=False) == 5
