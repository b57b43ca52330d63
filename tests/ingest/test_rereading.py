"""Files that are saved in odd ways, edited in place, or read again by a newer parser."""

import pytest

from crystal_mcp.ingest import merging
from crystal_mcp.interfaces.demo.transcripts import ClaudeSession
from crystal_mcp.models.notes import Content, Evidence, Origin
from crystal_mcp.notes import writing
from crystal_mcp.sources import answers
from crystal_mcp.sources.reading import jsonl
from crystal_mcp.sources.terminal import claude_text
from crystal_mcp.sources.terminal.claude_code import ClaudeCode
from tests.helpers.stored import found, listed, texts

pytestmark = pytest.mark.anyio


@pytest.mark.parametrize("last_ending", [b"\r", b""])
async def test_lines_may_end_in_a_bare_carriage_return(crystal, home, last_ending):
    session = ClaudeSession(home).user("Hello").reply("Hi")
    session.path.write_bytes(session.path.read_bytes().strip().replace(b"\n", b"\r") + last_ending)
    assert (await crystal.import_conversations(session.path)).imported == 1
    assert await texts(crystal, session.append(b"\r").user("More").id) == ["Hello", "Hi", "More"]


@pytest.mark.parametrize(("block_bytes", "appends"), [(jsonl.BLOCK_BYTES, 1), (500, 4)])
async def test_an_edit_of_the_same_length_is_noticed_with_an_append(
    crystal, home, monkeypatch, block_bytes, appends
):
    monkeypatch.setattr(jsonl, "BLOCK_BYTES", block_bytes)
    session = ClaudeSession(home).user("a " * 6000).reply("Use walrus").user("b " * 6000)
    await crystal.import_conversations()
    session.path.write_bytes(session.path.read_bytes().replace(b"walrus", b"badger"))
    for _ in range(appends):
        session.reply("More")
        await crystal.import_conversations()
    assert await found(crystal, "badger") == [session.id]


async def test_evidence_follows_its_message_when_a_newer_parser_finds_more(
    crystal, home, monkeypatch
):
    refusal = "The user rejected this call with the following feedback: Not on main"
    session = ClaudeSession(home).user("Push it").tool("Bash", {}, refusal, failed=True)
    session.user("Try again").reply("Pushed.")
    with monkeypatch.context() as old:
        old.setattr(ClaudeCode, "version", ClaudeCode.version - 1)
        old.setattr(answers, "refusal_reason", lambda *_: "")
        old.setattr(claude_text, "words", lambda text: text.replace("Try", "Misread"))
        await crystal.import_conversations()
    evidence = [Evidence(session.id, position, "") for position in (0, 3, 4)]
    content = Content(title="Pushing", evidence=evidence)
    origin = Origin(source_type="manual-note", at=0)
    note = await crystal.store.write(writing.create, content, origin)

    await crystal.import_conversations()
    said = {m.sort_order: m.content for m in (await crystal.conversation(session.id)).messages}
    cited = [said[each.position] for each in (await crystal.notes.get(note)).evidence]
    assert cited == ["Push it", "Try again", "Pushed."]
    assert len(said) == 6


async def test_namesakes_that_an_earlier_version_mixed_are_parted(crystal, home, monkeypatch):
    def run_in(name):
        return ClaudeSession(home, "session-1", home / name)

    said = {name: [f"Tune {name}", f"{name} is tuned"] for name in ("alpha", "beta", "gamma")}
    for name, (prompt, reply) in said.items():
        run_in(name).user(prompt).reply(reply)
    with monkeypatch.context() as old:
        old.setattr(ClaudeCode, "version", ClaudeCode.version - 1)
        old.setattr(merging, "_namesake", lambda *_: None)
        assert (await crystal.import_conversations()).imported == 1

    await crystal.import_conversations()
    shown = [await texts(crystal, id) for id in await listed(crystal)]
    assert sorted(shown) == list(said.values())
