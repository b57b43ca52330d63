"""What is forgotten goes, and stays gone."""

import asyncio
from datetime import timedelta

import pytest

from crystal_mcp.errors import InvalidInput, NotFound
from crystal_mcp.interfaces.demo.transcripts import ClaudeSession, CodexSession
from crystal_mcp.notes import writing
from crystal_mcp.store.db import column
from tests.helpers.forgetting import delegate, forget
from tests.helpers.related import fork
from tests.helpers.stdio import wait_until
from tests.helpers.stored import archived, found, listed
from tests.helpers.summarizing import NOTE, create, debugging, notes_of, summarize_all

either_tool = pytest.mark.parametrize("writer", [ClaudeSession, CodexSession])


@either_tool
async def test_a_conversation_goes_with_its_copies_subagents_and_note(crystal, home, writer):
    session = debugging(home, writer)
    longer, agent = fork(session, home).user("Go on"), delegate(session, home)
    kept = writer(home).user("Hello")
    await crystal.import_conversations()
    await crystal.summaries.submit(session.id, NOTE)
    await forget(crystal, conversations=[session.id])
    for log in session, longer, agent:
        log.user("More on checkout")
    assert await listed(crystal) == {kept.id}
    await crystal.reindex()
    assert archived(crystal) == ["Hello"]
    assert await found(crystal, "checkout") == await crystal.notes.tags() == []


@either_tool
async def test_a_later_fork_does_not_bring_it_back(crystal, home, writer):
    session = debugging(home, writer)
    await forget(crystal, conversations=[session.id])
    delegate(fork(session, home).user("Go on"), home)
    assert await listed(crystal) == set()
    assert archived(crystal) == []


async def test_a_fork_that_is_read_as_it_is_written_leaves_nothing(crystal, home):
    session = debugging(home)
    await forget(crystal, conversations=[session.id])
    later = fork(session, home)
    prompt, reply = later.path.read_bytes().splitlines(keepends=True)
    later.path.write_bytes(prompt)
    await crystal.import_conversations()
    later.append(reply)
    assert await listed(crystal) == set()
    assert archived(crystal) == []


@either_tool
async def test_a_fork_that_went_its_own_way_stays_and_grows(crystal, home, writer):
    session = debugging(home, writer)
    other = fork(session, home).user("Go left")
    await forget(crystal, conversations=[session.user("Go right").id])
    other.reply("Zeppelin")
    assert await listed(crystal) == {other.id}
    assert await found(crystal, "zeppelin") == [other.id]


async def test_a_forgotten_note_is_not_written_again_unasked(crystal, home, model):
    session = debugging(home)
    await summarize_all(crystal)
    await crystal.summaries.request(session.id)
    await forget(crystal, notes=[1])
    fork(session, home).user("Go on")
    await summarize_all(crystal)
    assert await notes_of(crystal) == []
    assert len(await found(crystal, "checkout")) == 1


async def test_forgetting_ends_a_call_that_is_under_way(crystal, home, model):
    session = debugging(home)
    model.faults.append("hang")
    working = asyncio.create_task(summarize_all(crystal))
    await asyncio.to_thread(wait_until, lambda: model.requests)
    await forget(crystal, conversations=[session.id])
    assert (await working).total == 0


async def test_a_note_written_while_the_user_decides_goes_too(crystal, home):
    session = debugging(home)
    await crystal.import_conversations()
    doomed = await crystal.would_forget(conversations=[session.id])
    await crystal.summaries.submit(session.id, NOTE)
    await crystal.forget(doomed)
    assert await notes_of(crystal) == []


async def test_forgetting_a_correction_does_not_revive_what_it_replaced(crystal):
    wrong, right = await create(crystal, "Hydrogen"), await create(crystal, "Helium")
    await crystal.store.write(writing.supersede, wrong, right)
    await forget(crystal, notes=[right])
    assert await found(crystal, "hydrogen") == await notes_of(crystal) == []


def test_the_command_asks_first_and_takes_only_the_project(cli, home):
    debugging(home)
    kept = debugging(home, cwd="/home/dev/blog")
    cli("import")
    assert "--yes" in cli("forget", "--project", "shop", fails=True).stderr
    assert len(cli("forget", "--project", "shop", "--yes")["conversations"]) == 1
    assert [item["id"] for item in cli("conversations")["items"]] == [kept.id]


async def test_a_forgotten_transcript_that_grows_leaves_no_title_behind(crystal, home):
    session = ClaudeSession(home).user("Hello.")
    await forget(crystal, conversations=[session.id])
    session.title("Zebra plans").user("More.")
    assert await listed(crystal) == set()
    assert not [f for f in crystal.config.folder.iterdir() if b"Zebra" in f.read_bytes()]


async def test_a_session_in_two_folders_leaves_its_title_in_neither_cursor(crystal, home):
    session = ClaudeSession(home).user("Hello.").title("Zebra plans")
    ClaudeSession(home, session.id, "/home/dev/moved").append(session.path.read_bytes())
    await forget(crystal, conversations=[session.id])
    assert await crystal.store.read(column, "SELECT cursor FROM transcripts") == [None, None]


async def test_a_name_that_two_projects_share_erases_neither(crystal, home):
    debugging(home, cwd="/home/dev/acme/api")
    kept = debugging(home, cwd="/home/dev/globex/api")
    with pytest.raises(InvalidInput, match="/home/dev/globex/api"):
        await forget(crystal, project="API")
    await forget(crystal, project="/home/dev/acme/api")
    assert await listed(crystal) == {kept.id}


def on_day(home, day, **options):
    return debugging(home, start=f"2026-03-{day:02}T09:00:00", **options)


def continued(session, days):
    session.now += timedelta(days=days)
    return session.user("Go on")


async def test_dates_take_only_what_lies_wholly_within_them(crystal, home):
    before, inside, after = (on_day(home, day) for day in (9, 12, 13))
    begun_earlier, ended_later = continued(on_day(home, 9), 2), continued(on_day(home, 12), 1)
    late_agent = on_day(home, 14)
    delegate(late_agent, home)
    await crystal.import_conversations()
    for session in before, inside:
        await crystal.summaries.submit(session.id, NOTE)

    doomed = await crystal.would_forget(since="2026-03-10", until="2026-03-12")
    await crystal.forget(doomed)

    assert (doomed.conversations, doomed.notes) == ([inside.id], [2])
    assert set(doomed.straddling) == {begun_earlier.id, ended_later.id}
    assert await listed(crystal) == {before.id, after.id, late_agent.id, *doomed.straddling}
    assert [note.conversation_id for note in await notes_of(crystal)] == [before.id]


async def test_a_subagent_outside_the_dates_keeps_its_conversation(crystal, home):
    session = on_day(home, 12)
    delegate(session, home)  # on the 14th
    await forget(crystal, until="2026-03-13")
    assert await listed(crystal) == {session.id}


async def test_dates_narrow_a_project(crystal, home):
    on_day(home, 12)
    kept = on_day(home, 2), on_day(home, 12, cwd="/home/dev/blog")
    await forget(crystal, project="shop", since="2026-03-10")
    assert await listed(crystal) == {session.id for session in kept}
    with pytest.raises(NotFound, match="dates"):
        await forget(crystal, until="2025")
    with pytest.raises(InvalidInput, match="empty"):
        await forget(crystal, project="", since="2026-03-10")


async def test_a_conversation_that_outgrows_the_preview_is_not_erased(crystal, home):
    session, other = on_day(home, 12), on_day(home, 11)
    await crystal.import_conversations()
    doomed = await crystal.would_forget(until="2026-03-12")
    continued(session, 5)
    await crystal.import_conversations()
    with pytest.raises(InvalidInput, match="has grown"):
        await crystal.forget(doomed)
    assert await listed(crystal) == {session.id, other.id}


def test_a_mistyped_folder_is_not_the_repository_around_it(cli, home, shop):
    for folder in *[shop] * 6, shop / "deleted":
        debugging(home, cwd=folder)
    cli("import")
    assert "no folder" in cli("forget", "--project", "./typo", cwd=shop, fails=True).stderr
    preview = cli("forget", "--project", "./deleted", cwd=shop, fails=True).stderr
    assert "7 conversation(s) and 0 note(s) (project shop)" in preview and "and 2 more" in preview
