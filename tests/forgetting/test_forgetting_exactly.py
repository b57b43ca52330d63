"""Forgetting takes what was asked for, and nothing beside it."""

import json
from datetime import timedelta

import pytest

from crystal_mcp.forgetting import erasing
from crystal_mcp.forgetting.quotations import Passages
from crystal_mcp.interfaces.demo.transcripts import ClaudeSession, CodexSession
from crystal_mcp.sources import source_named
from crystal_mcp.store.leaks import MARKER
from tests.helpers.forgetting import delegate, forget
from tests.helpers.related import fork
from tests.helpers.remembered import fixed
from tests.helpers.stored import archived, listed, texts
from tests.helpers.summarizing import create, debugging, notes_of
from tests.helpers.traces import traces

SHARED = "The deploy failed because the cache"
GONE = f"{SHARED} held Zoë's quokkas ledger, and nobody had cleared it since the spring"
KEPT = f"{SHARED} was cold"


@pytest.mark.parametrize(
    ("text", "quoted"),
    [
        (f"1. {GONE}.\n2. {KEPT}", [GONE]),
        (json.dumps([GONE.upper()]), [json.dumps(GONE.upper())[1:-1]]),
        (GONE.replace(" held", "\n    held"), [GONE.replace(" held", "\n    held")]),
        (f"{SHARED} held Zoë's quo…  shop", [f"{SHARED} held Zoë's quo"]),
        ("…quokkas ledger, and nobody had... | 2d", ["quokkas ledger, and nobody had"]),
        (f"{GONE[:62]}\nOn branch main", [GONE[:61]]),
        (f"a1b2c3 {SHARED} held nothing", []),
        (SHARED, []),
    ],
)
def test_a_quotation_is_whole_or_visibly_cut(text, quoted):
    assert [text[start:stop] for start, stop in Passages([GONE]).quoted_in(text)] == quoted


async def test_a_note_takes_only_its_own_text_out_of_results(crystal, home, cli, monkeypatch):
    note = await create(crystal, GONE, tags=["platypus", "deploy"])
    second = await create(crystal, "Numbats sleep by day")
    await create(crystal, KEPT, tags=["deploy"])
    output = f'{GONE} ["platypus", "deploy"]\n{KEPT}\nNumbats sleep by day\nOn branch main'
    session = ClaudeSession(home).user("Look it up")
    session.shell("crystal search deploy; git status", output)
    session.shell("crystal search cold; git log", f"{SHARED}…\na1b2c3 {SHARED} was full")
    await crystal.import_conversations()
    before = await texts(crystal, session.id)

    plan = await crystal.would_forget([note])
    preview = cli("forget", "--note", note, fails=True).stderr
    await crystal.forget(plan)
    await forget(crystal, notes=[second])

    [echo] = plan.shown_echoes
    assert (echo.conversation_id, echo.erased) == (session.id, [GONE, "platypus"])
    assert session.id in preview and "1 call(s)" in preview
    before[2] = f'{MARKER} ["{MARKER}", "deploy"]\n{KEPT}\n{MARKER}\nOn branch main'
    assert await texts(crystal, session.id) == before
    monkeypatch.setattr(type(source_named("claude-code")), "version", 999)
    assert await texts(crystal, fork(session, home).user("Go on").id) == [*before, "Go on"]
    assert traces(crystal, "quokkas", "platypus", "numbats") == set()


async def test_a_card_that_others_support_stays_with_its_edits(crystal, home):
    kept = fixed(home, said="The cause is that the worker dials the wrong host.")
    gone = fixed(home, said="The cause is that quokkas moved the worker.")
    await crystal.import_conversations()
    [card] = await notes_of(crystal)
    await crystal.notes.update(card.id, {"title": "Use the internal host"})

    plan = await crystal.would_forget(conversations=[gone.id])
    await crystal.forget(plan)

    assert (plan.notes, plan.rewritten_notes) == ([], [card.id])
    [after] = await notes_of(crystal)
    assert (after.id, after.title) == (card.id, "Use the internal host")
    assert {proof.conversation_id for proof in after.evidence} == {kept.id}
    assert traces(crystal, "quokkas") == set()


@pytest.mark.parametrize("how", ["conversations", "project", "notes"])
async def test_an_error_is_banned_only_if_its_card_was_named(crystal, home, how):
    session = fixed(home)
    await forget(crystal, **{how: {"conversations": [session.id], "notes": [1]}.get(how, "shop")})
    assert await notes_of(crystal) == []
    fixed(home)
    await crystal.import_conversations()
    assert len(await notes_of(crystal)) == (0 if how == "notes" else 1)


@pytest.mark.parametrize("writer", [ClaudeSession, CodexSession])
@pytest.mark.parametrize("what", [{"project": "shop"}, {"until": "2026-04"}])
async def test_a_session_that_goes_on_is_imported_from_there(crystal, home, writer, what):
    session = writer(home).user("What do quokkas eat?").reply("Leaves.").user("Go on")
    delegate(session, home)
    if writer is ClaudeSession:
        session.title("Quokkas").edit("/srv/quokkas/a.py", "a", "b")
    await forget(crystal, **what)
    assert await listed(crystal) == set()

    session.now += timedelta(days=60)
    session.user("Go on").reply("New work.")

    assert await texts(crystal, session.id) == ["Go on", "New work."]
    await crystal.store.write(erasing.erase_again)
    await crystal.store.write(erasing.erase, [session.id])  # as when sync tells of it
    later = fork(session, home)
    later.now = session.now
    later.user("And more")
    assert await texts(crystal, later.id) == ["Go on", "New work.", "And more"]
    assert traces(crystal, "quokkas", "checkout") == set()

    await forget(crystal, conversations=[later.id])
    for log in session, later, fork(later, home):
        log.user("Never mind")
    assert await listed(crystal) == set()


async def test_a_fork_that_gives_old_messages_new_times_leaves_them_out(crystal, home):
    session = debugging(home)
    await forget(crystal, project="shop")
    later = fork(session, home).user("Go on")
    later.path.write_text(later.path.read_text().replace("2026-03-14", "2026-05-01"))
    await crystal.import_conversations()
    assert archived(crystal) == ["Go on"]
