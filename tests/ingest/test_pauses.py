"""Cancelled work stops, keeps what it did, and can be carried on."""

import asyncio

import pytest

from crystal_mcp.errors import CrystalError
from crystal_mcp.ingest import importer, underway
from crystal_mcp.interfaces.clients import doctor
from crystal_mcp.interfaces.demo.transcripts import ClaudeSession
from crystal_mcp.interfaces.leader import watcher
from crystal_mcp.models import Progress
from tests.helpers.editors import found_in_time, watching
from tests.helpers.stdio import Server, wait_until
from tests.helpers.stored import listed


async def test_a_cancelled_import_stops_and_the_next_one_carries_on(crystal, home, monkeypatch):
    monkeypatch.setattr(importer, "JOB_BYTES", 1)
    ids = {ClaudeSession(home).user(f"Hello {number}").id for number in range(3)}

    with pytest.raises(CrystalError, match="cancelled"):
        await crystal.import_conversations(progress=lambda _: crystal.pause("import"))

    found = await crystal.search("hello")
    assert len(found.hits) == 1
    assert "paused" in found.notices[0]
    assert await listed(crystal) == ids
    assert (await crystal.status()).paused == ()


async def test_the_published_progress_follows_each_finished_job(crystal, home):
    ClaudeSession(home).user("Hello.")
    seen = []
    await crystal.import_conversations(
        progress=lambda _: seen.append(underway.progress(crystal.config.folder))
    )
    assert seen == [Progress(1, 1)]


async def test_the_watcher_rests_during_a_pause_and_then_catches_up(crystal, home, monkeypatch):
    monkeypatch.setattr(watcher, "LOOK_SECONDS", 0.02)
    session = ClaudeSession(home).user("Hello.")
    async with watching(crystal):
        crystal.pause("import")
        session.reply("Zeppelin")
        await asyncio.sleep(0.4)
        assert (await crystal.search("zeppelin")).hits == []
        crystal.resume("import")
        assert await found_in_time(crystal, "zeppelin") == [session.id]


async def test_paused_embedding_waits_to_be_asked(crystal, home, fake_models):
    embedder = {"provider": "custom", "baseURL": fake_models.url, "model": "m"}
    await crystal.change_settings({f"embedding.{key}": text for key, text in embedder.items()})
    await crystal.notes.create({"title": "Pin the pooler"}, None)
    crystal.pause("embedding")

    await crystal.embedder.catch_up(background=True)

    assert fake_models.requests == []
    assert (await crystal.embed()).done == 1
    assert (await crystal.status()).paused == ()


async def test_a_new_server_ends_a_pause_and_doctor_tells_of_the_next(crystal, home):
    session = ClaudeSession(home).user("Zeppelin")
    crystal.pause("import")
    with Server() as server:
        server.open()
        assert wait_until(lambda: server.search("zeppelin")) == [session.id]
        crystal.pause("import")
        assert [finding.state async for finding in doctor.server(crystal)] == ["warning"]
