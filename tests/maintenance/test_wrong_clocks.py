"""Something dated in the future, by a clock that was wrong, holds no work up."""

import os
import time
from contextlib import contextmanager

import pytest

from crystal_mcp.extract.summaries import jobs, state
from crystal_mcp.ingest import sessions
from crystal_mcp.interfaces.demo.transcripts import ClaudeSession
from crystal_mcp.maintenance import backups
from crystal_mcp.sources.base import Excerpt, Message, Session
from crystal_mcp.store.db import fact
from crystal_mcp.text import times
from tests.helpers.postgres import write
from tests.helpers.stored import archived

YEAR = 365 * times.DAY


@contextmanager
def clock_ahead(milliseconds):
    now = times.now
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(times, "now", lambda: now() + milliseconds)
        yield


async def test_daily_backups_go_on_and_push_the_misdated_one_out(crystal):
    folder = crystal.config.folder
    with clock_ahead(YEAR):
        await write(crystal, None, "A note")
    misdated = backups.create(folder, backups.new_file(folder / "backups", "auto")).path
    os.utime(misdated, (0, time.time() + YEAR / 1000))
    first = backups.create_daily(folder)
    assert first and not backups.create_daily(folder)
    with clock_ahead(times.DAY + 1000):
        second = backups.create_daily(folder)
    assert {str(file) for file in backups.restorable(folder)} == {first.path, second.path}


async def test_a_pause_of_the_queue_ends(crystal):
    await crystal.store.write(jobs.pause, "Too many requests", 60)
    await crystal.store.write(jobs.claim, 1)
    assert await crystal.store.read(fact, "queue_pause")
    with clock_ahead(YEAR):
        await crystal.store.write(jobs.pause, "Too many requests", 60)
    await crystal.store.write(jobs.claim, 1)
    assert not await crystal.store.read(fact, "queue_pause")


async def test_a_conversation_goes_quiet(crystal, home):
    ClaudeSession(home).user("Why does the build fail?")
    with clock_ahead(YEAR):
        await crystal.import_conversations()
    await crystal.store.write(
        lambda db: db.execute("UPDATE sessions SET last_at = ?", [times.now()])
    )
    assert await crystal.store.read(state.gone_quiet, 30, new_too=True)


async def test_a_later_export_is_read(crystal):
    for text, as_of in ("First", times.now() + YEAR), ("Second", times.now()):
        excerpt = Excerpt(Session("chat", as_of=as_of), [Message(text, "user", text)])
        reading = sessions.Reading("chatgpt", "export.json", 0, 0)
        await crystal.store.write(sessions.save, sessions.Prepared.of(excerpt), reading)
    assert archived(crystal) == ["First", "Second"]
