"""Forgetting reaches the server, the user's other machines and their teammates."""

import json

import pytest

from crystal_mcp.errors import InvalidInput
from crystal_mcp.interfaces.demo.transcripts import ClaudeSession
from crystal_mcp.store.db import fact
from crystal_mcp.store.leaks import MARKER
from tests.helpers.forgetting import SECRET, WORDS, leaking, telling
from tests.helpers.postgres import (
    MEMBERS,
    id_of,
    memory_of,
    repository,
    settle,
    share,
    titles,
    write,
)
from tests.helpers.remembered import fixed
from tests.helpers.stored import archived
from tests.helpers.summarizing import NOTE, notes_of
from tests.helpers.traces import has, traces


async def forget(crystal, **what):
    await crystal.forget(await crystal.would_forget(**what))


def on_server(database, *words):
    return any(has(database.text().lower().encode(), word) for word in words)


@pytest.fixture
async def own(machine, shop):
    laptop = await machine("dev1")
    await share(laptop, shop, "private", conversations=True)
    return laptop, await machine("dev1")


@pytest.fixture
async def team(machine, shop):
    members = [await machine(role) for role in MEMBERS]
    for member in members:
        await share(member, shop, "team")
    return members


async def test_a_conversation_and_a_note_leave_no_byte_anywhere(own, database, home, shop):
    laptop, desktop = own
    session, note = telling(home, cwd=shop), await write(laptop, shop, SECRET)
    await laptop.import_conversations()
    await settle(*own)
    assert on_server(database, *WORDS) and traces(desktop, *WORDS)
    await desktop.notes.update(id_of(desktop, SECRET), {"summary": WORDS[0]})
    await forget(laptop, notes=[note], conversations=[session.id])
    await settle(desktop, laptop)
    await desktop.sync.now()
    await desktop.import_conversations()
    assert not on_server(database, *WORDS)
    assert traces(laptop, *WORDS) == traces(desktop, *WORDS) == set()


@pytest.mark.parametrize("is_named", [False, True])
async def test_only_a_card_forgotten_by_name_bans_its_error_elsewhere(own, home, shop, is_named):
    laptop, desktop = own
    first = fixed(home, shop)
    await laptop.import_conversations()
    [card] = await notes_of(laptop)
    await share(laptop, shop, "private", conversations=False)
    await settle(*own)
    await forget(laptop, conversations=[first.id], notes=[card.id] if is_named else [])
    await settle(*own)
    assert await notes_of(desktop) == []

    await desktop.import_conversations(fixed(home, shop).path)
    assert len(await notes_of(desktop)) == (0 if is_named else 1)


async def test_a_card_that_stays_loses_the_conversation_everywhere(own, database, home, shop):
    laptop, desktop = own
    fixed(home, shop)
    gone = fixed(home, shop, said="The cause is that quokkas moved the worker.")
    await laptop.import_conversations()
    [card] = await notes_of(laptop)
    await laptop.notes.update(card.id, {"title": "Use the internal host"})
    await settle(*own)
    assert traces(desktop, "quokkas")

    await forget(laptop, conversations=[gone.id])
    await settle(*own)
    fixed(home, shop)
    await laptop.import_conversations()
    await settle(*own)

    for machine in own:
        assert [note.title for note in await notes_of(machine)] == ["Use the internal host"]
        assert traces(machine, "quokkas") == set()
    assert not on_server(database, "quokkas")


async def test_new_work_after_a_forgotten_project_outlives_the_sync(own, home, shop):
    laptop, _ = own
    session = telling(home, cwd=shop)
    await laptop.import_conversations()
    await settle(*own)
    await forget(laptop, project=str(shop))
    session.user("New work.")
    await laptop.import_conversations()
    await laptop.summaries.submit(session.id, NOTE)
    await settle(*own)
    assert archived(laptop) == ["New work."]
    assert [len(await notes_of(machine)) for machine in own] == [1, 1]


@pytest.mark.parametrize("forgetter", [0, 1])
async def test_a_string_goes_from_all_of_ones_machines(
    own, machine, database, home, shop, forgetter
):
    laptop, desktop = own
    leaking(home, cwd=shop)
    await laptop.import_conversations()
    first, second = await write(laptop, shop, SECRET), await write(laptop, shop, "Other")
    await laptop.notes.link(first, second, "extends", SECRET)
    await settle(*own)
    assert on_server(database, SECRET)
    await write(own[not forgetter], shop, f"Unsent {SECRET}")

    await forget(own[forgetter], text=SECRET)
    await own[forgetter].sync.now()
    assert not on_server(database, SECRET)
    await settle(*own)

    new = await machine("dev1")
    await write(new, shop, f"Later {SECRET}")
    await settle(new, *own)
    assert not on_server(database, SECRET)
    for crystal in laptop, desktop, new:
        assert traces(crystal, SECRET) == set()
        assert titles(crystal) == [f"Later {MARKER}", "Other", f"Unsent {MARKER}", MARKER]
        assert (memory_of(crystal), archived(crystal)) == (memory_of(laptop), archived(laptop))


async def test_it_goes_from_teammates_copies_and_their_edits(team, machine, database, shop):
    owner, mate = team
    note = await write(owner, shop, "Login", summary=f"50%_\\ {SECRET}", tags=[SECRET])
    await owner.notes.link(note, await write(owner, shop, "Other"), "extends", "Plain")
    await owner.notes.link(note, id_of(owner, "Other"), "references", SECRET)
    await settle(*team)
    await mate.notes.update(id_of(mate, "Login"), {"resolution": "Sent"})
    await settle(*team)
    await mate.notes.update(id_of(mate, "Login"), {"resolution": "Unsent"})

    await forget(owner, text=SECRET)
    await settle(*team)

    assert not on_server(database, SECRET)
    assert traces(owner, SECRET) == traces(mate, SECRET) == set()
    assert "forgotten text" in database.text("dev1")
    assert "forgotten text" not in database.text("dev2")
    assert memory_of(owner) == memory_of(mate) == memory_of(await machine("dev2"))
    assert (await mate.notes.get(id_of(mate, "Login"))).resolution == "Unsent"


async def test_a_teammates_own_note_is_masked_only_here(team, database, shop):
    owner, mate = team
    await forget(owner, text=SECRET)
    await write(mate, shop, SECRET)
    await settle(*team)
    assert (titles(owner), titles(mate)) == ([MARKER], [SECRET])
    assert on_server(database, SECRET) and not traces(owner, SECRET)


async def test_masking_cannot_put_words_into_anothers_mouth(team, database, shop):
    owner, mate = team
    await write(owner, shop, "First")
    await settle(*team)
    await mate.notes.update(id_of(mate, "First"), {"title": "Second"})
    await settle(*team)
    before = database.text()
    select = (
        "SELECT owner, subject, kind, part, position, body FROM crystal.entries WHERE author = %s"
    )
    for role, author, title in (
        ("dev1", "dev2", "Forged"),
        ("dev1", "dev2", "%"),
        ("dev2", "dev1", MARKER),
    ):
        [(*entry, body)] = database.sql(role, select, [author])
        forged = body.replace(json.loads(body)["content"]["title"], title)
        database.sql(role, "SELECT crystal.mask(%s, %s, %s, %s, %s, %s, NULL)", [*entry, forged])
    assert database.text() == before


async def test_a_restored_server_is_masked_again(own, cluster, database, shop):
    laptop, _ = own
    await write(laptop, shop, SECRET)
    await laptop.sync.now()
    earlier = cluster.new_database(like=database)
    await forget(laptop, text=SECRET)
    await laptop.sync.now()
    database.go_back_to(earlier)
    await laptop.sync.now()
    assert "forgotten text" in database.text() and not on_server(database, SECRET)
    assert traces(laptop, SECRET) == set()


async def test_what_sync_goes_by_is_refused(own, home):
    await share(own[0], repository(home, "warehouse"), "private")
    for text in "warehouse", await own[0].store.read(fact, "sync_identity"):
        with pytest.raises(InvalidInput, match="has to stay"):
            await forget(own[0], text=text)


async def test_a_machine_that_shares_nothing_sends_no_hash(machine, database, home):
    laptop = await machine("dev1")
    ClaudeSession(home).user(SECRET)
    await forget(laptop, text=SECRET)
    await laptop.sync.now()
    assert database.text() == "[]"
