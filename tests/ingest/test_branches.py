"""Rewinds, two windows on one session, scripted runs, and one id in two projects."""

import pytest

from crystal_mcp.interfaces.demo.transcripts import ClaudeSession, CodexSession
from crystal_mcp.store.filters import Filters
from tests.helpers.stored import contents, fresh_import, listed, texts

pytestmark = pytest.mark.anyio


async def test_the_branch_that_the_last_prompt_continues_is_shown(crystal, home, tmp_path):
    session = ClaudeSession(home).user("Set it up").reply("Running.")
    fork = session.last
    first_window = session.user("Which relay?").last
    session.last = fork
    second_window = session.user("Write the README").last
    session.last = first_window
    first_window = session.reply("A zerocross one.").last
    session.last = second_window
    session.reply("Written.")
    assert (await texts(crystal, session.id))[2:] == ["Write the README", "Written."]
    session.last = first_window
    session.user("Wire it in")
    live = ["Which relay?", "A zerocross one.", "Wire it in"]
    assert (await texts(crystal, session.id))[2:] == live
    assert contents(crystal.config.folder) == await fresh_import(tmp_path / "fresh")


async def test_an_abandoned_branch_is_found_last_and_opens_at_its_message(crystal, home):
    rewound = ClaudeSession(home).user("Buy a zerocross relay").reply("Ordered.")
    rewound.last = None
    rewound.user("Write the README").reply("Written.")
    other = ClaudeSession(home).user("The relay clicks")
    assert await texts(crystal, rewound.id) == ["Write the README", "Written."]

    hits = (await crystal.search("zerocross relay")).hits
    assert [(hit.conversation_id, hit.abandoned) for hit in hits] == [
        (other.id, False),
        (rewound.id, True),
    ]
    assert "zerocross" in hits[1].snippet and hits[1].score < hits[0].score
    assert (await crystal.search("zerocross relay", limit=1)).hits[0].abandoned
    opened = await crystal.conversation(rewound.id, position=hits[1].position, limit=3)
    assert [(message.content, message.abandoned) for message in opened.messages] == [
        ("Buy a zerocross relay", True),
        ("Ordered.", True),
        ("Write the README", False),
    ]


async def test_a_broken_chain_does_not_hide_a_long_session(crystal, home):
    session = ClaudeSession(home)
    for turn in range(12):
        session.user(f"Step {turn}").reply("Done.")
    session.last = None
    assert len(await texts(crystal, session.user("Go on").id)) == 25


async def test_scripted_runs_rank_after_typed_sessions_and_can_be_filtered(crystal, home):
    prompt = "Did the nightly backup time out?"
    runs = {
        CodexSession(home, source="exec").user(prompt).id,
        ClaudeSession(home).user(prompt, entrypoint="sdk-cli").id,
    }
    typed = ClaudeSession(home).user("Look at the logs", entrypoint="sdk-cli")
    typed.user("Our nightly backup will time out when a vacuum holds the lock", entrypoint="cli")
    await crystal.import_conversations()

    async def hits(filters):
        found = await crystal.search("why does the nightly backup time out", filters)
        return [hit.conversation_id for hit in found.hits]

    first, *rest = await hits(Filters())
    assert (first, set(rest)) == (typed.id, runs)
    assert await hits(Filters(runs="typed")) == [typed.id]
    assert {c.id for c in (await crystal.conversations(Filters(runs="scripted"))).items} == runs


@pytest.mark.parametrize("id", ["session-1", "e1407479-3136-56c0-9908-bb02fb0339e2"])
async def test_one_id_in_two_projects_makes_two_conversations(crystal, home, id):
    sessions = [ClaudeSession(home, id, f"/w/{name}").user(f"Fix {name}") for name in ("a", "b")]
    await crystal.import_conversations()
    for session in sessions:
        session.reply(f"Fixed {session.cwd}")
    found = {}
    for each in await listed(crystal):
        conversation = await crystal.conversation(each)
        found[conversation.project_name] = await texts(crystal, each)
        assert conversation.resume.endswith(f"--resume {id}")
    assert found == {"a": ["Fix a", "Fixed /w/a"], "b": ["Fix b", "Fixed /w/b"]}
