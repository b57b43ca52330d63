"""What a person or the rules do to an extracted note reaches the other machines."""

import pytest

from crystal_mcp.extract import EXTRACTORS
from crystal_mcp.extract.fixes.cards import FixCards
from crystal_mcp.interfaces.demo.transcripts import ClaudeSession
from tests.helpers.postgres import settle, share, titles
from tests.helpers.remembered import fixed, recall

CAUSE = "The root cause is that the pool is smaller than the thread count, so checkout hangs."


async def shown(crystal):
    await crystal.extract()
    return (await crystal.notes.page()).items


@pytest.mark.parametrize("is_extracted_first", [True, False])
async def test_a_lesson_is_retired_restored_and_forgotten_everywhere(
    machine, home, shop, is_extracted_first
):
    laptop, desktop = await machine("dev1"), await machine("dev1")
    ClaudeSession(home, cwd=shop).user("Why does it hang?").reply(CAUSE)
    await laptop.import_conversations()
    await share(laptop, shop, "private", conversations=True)
    if is_extracted_first:
        await settle(desktop)
        assert len(await shown(desktop)) == 1
    [lesson] = await shown(laptop)
    await laptop.notes.update(lesson.id, retired=True)
    await settle(laptop, desktop)
    assert await shown(desktop) == []
    assert (await recall(desktop, "the pool is too small and checkout hangs", shop)).lessons == []

    await laptop.notes.update(lesson.id, retired=False)
    await settle(laptop, desktop)
    [theirs] = await shown(desktop)
    await desktop.forget(await desktop.would_forget([theirs.id]))
    await settle(desktop, laptop)
    assert await shown(laptop) == []


async def test_a_retired_lesson_goes_only_where_its_conversation_does(
    machine, database, home, shop
):
    laptop = await machine("dev1")
    ClaudeSession(home, cwd=shop).user("Why does it hang?").reply(CAUSE)
    await laptop.import_conversations()
    await laptop.notes.update((await shown(laptop))[0].id, retired=True)
    await share(laptop, shop, "private", conversations=True)
    await share(laptop, shop, "team")
    assert "thread count" not in database.text()


@pytest.mark.parametrize("editor", [None, 1, 2])
async def test_a_card_that_the_rules_drop_goes_everywhere_unless_someone_edited_it(
    machine, home, shop, monkeypatch, editor
):
    machines = await machine("dev1"), await machine("dev1"), await machine("dev2")
    fixed(home, str(shop), said="Done.")
    await machines[0].import_conversations()
    for crystal in machines[::2]:
        await share(crystal, shop, "team")
    await settle(*machines)
    assert [len(titles(crystal)) for crystal in machines] == [1, 1, 1]
    if editor:
        [card] = await shown(machines[editor])
        await machines[editor].notes.update(card.id, {"title": "Mine"})

    monkeypatch.setattr(FixCards, "find", lambda *_: [])
    monkeypatch.setitem(EXTRACTORS, "fixes", EXTRACTORS["fixes"]._replace(version=1000))
    await machines[0].import_conversations()
    await settle(*machines)
    assert list(map(titles, machines)) == [["Mine"] if editor else []] * 3


@pytest.mark.parametrize("is_retirement_first", [True, False])
@pytest.mark.parametrize("remedy", ["docker compose up db", "brew services start postgresql"])
async def test_a_card_retired_elsewhere_does_not_swallow_another_fix(
    machine, home, shop, is_retirement_first, remedy
):
    async def solve(crystal, remedy, start):
        session = ClaudeSession(home, cwd=shop, start=start).user("Run the tests.")
        session.shell("npm test", "Error: connect ECONNREFUSED 127.0.0.1:5432", 1)
        session.shell(remedy, "up").shell("npm test", "ok")
        await crystal.import_conversations()
        session.path.unlink()

    laptop, desktop = await machine("dev1"), await machine("dev1")
    await solve(laptop, "docker compose up db", "2026-03-01T09:00:00")
    await share(laptop, shop, "private")
    await settle(desktop)
    await laptop.notes.update((await shown(laptop))[0].id, retired=True)
    await solve(desktop, remedy, "2026-03-02T09:00:00")

    await settle(*((laptop, desktop) if is_retirement_first else (desktop, laptop)))
    await desktop.extract()
    await settle(desktop, laptop)
    expected = [f"Ran `{remedy}`."] if remedy.startswith("brew") else []
    for crystal in laptop, desktop:
        assert [card.resolution for card in await shown(crystal)] == expected
