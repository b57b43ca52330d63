"""Files that grow, shrink, change and go."""

import asyncio
import re
import threading

import pytest

from crystal_mcp.ingest import job, plan
from crystal_mcp.interfaces.demo.transcripts import ClaudeSession, CodexSession
from crystal_mcp.sources import enabled_sources
from crystal_mcp.sources.reading import jsonl
from crystal_mcp.sources.terminal import claude_text
from crystal_mcp.sources.terminal.claude_code import ClaudeCode
from tests.helpers.stored import archived, found, listed, texts


@pytest.fixture(params=[ClaudeSession, CodexSession])
def session(request, home):
    return request.param(home).user("alpha").reply("bravo").user("charlie").reply("delta")


ALL = ["alpha", "bravo", "charlie", "delta"]


def rewrite(session, change):
    session.path.write_bytes(b"".join(change(session.path.read_bytes().splitlines(keepends=True))))


async def test_an_append_reads_only_what_is_new(crystal, session):
    session.append(b"not json\n")
    assert (await crystal.import_conversations()).skipped_records == {jsonl.DAMAGED: 1}
    session.user("echo")
    report = await crystal.import_conversations()
    assert (report.imported, report.skipped_records) == (1, {})
    assert await found(crystal, "echo") == [session.id]
    assert (await crystal.import_conversations()).skipped_transcripts == {"unchanged": 1}


async def test_the_same_words_said_again_are_kept_again(crystal, session):
    await crystal.import_conversations()
    assert await texts(crystal, session.user("alpha").id) == [*ALL, "alpha"]


@pytest.mark.parametrize(
    "change",
    [lambda lines: lines[:-2], lambda lines: lines[:-3] + lines[-1:], lambda _: []],
    ids=["end", "middle", "everything"],
)
async def test_losing_lines_drops_no_message(crystal, session, change):
    await crystal.import_conversations()
    rewrite(session, change)
    assert await texts(crystal, session.id) == ALL
    assert await texts(crystal, session.user("echo").id) == [*ALL, "echo"]


async def test_an_edit_of_the_same_length_is_noticed_and_both_texts_stay(crystal, session):
    await crystal.import_conversations()
    rewrite(session, lambda lines: [line.replace(b"bravo", b"BRAVE") for line in lines])
    assert await texts(crystal, session.id) == ["alpha", "bravo", "BRAVE", "charlie", "delta"]
    assert await found(crystal, "brave") == await found(crystal, "delta") == [session.id]


async def test_a_line_that_comes_back_takes_its_place(crystal, session):
    whole = session.path.read_bytes()
    rewrite(session, lambda lines: [line for line in lines if b"bravo" not in line])
    await crystal.import_conversations()
    session.path.write_bytes(whole)
    assert await texts(crystal, session.id) == ALL


async def test_a_conversation_outlives_its_file_and_a_reindex(crystal, session):
    await crystal.import_conversations()
    session.path.unlink()
    await crystal.reindex()
    assert await texts(crystal, session.id) == ALL
    assert await found(crystal, "charlie") == [session.id]


async def test_a_new_parser_reads_again_and_drops_nothing(crystal, home, monkeypatch):
    kept = ClaudeSession(home).user("wrong words").reply("Yes").user("noise")
    gone = ClaudeSession(home).user("wrong too")
    await crystal.import_conversations()
    gone.path.unlink()
    monkeypatch.setattr(ClaudeCode, "version", ClaudeCode.version + 1)
    monkeypatch.setattr(claude_text, "words", {"wrong words": "right", "noise": ""}.get)
    assert await texts(crystal, kept.id) == ["right", "Yes"]
    assert await texts(crystal, gone.id) == ["wrong too"]
    assert {"wrong words", "noise"} < set(archived(crystal))


async def test_an_interrupted_reading_of_a_rewrite_doubles_nothing(crystal, session, monkeypatch):
    await crystal.import_conversations()
    # New ids for every message: Claude Code's are uuids, and Codex's are places in the file.
    rewrite(
        session, lambda lines: [b" " + re.sub(rb'([uU]uid":"[^"]+)', rb"\1-2", x) for x in lines]
    )
    monkeypatch.setattr(jsonl, "BATCH_BYTES", 1)
    work = await crystal.store.read(plan.for_places, enabled_sources(crystal.config))
    stop = threading.Event()
    gather = job._Writer._gather
    monkeypatch.setattr(job._Writer, "_gather", lambda *a: (gather(*a), stop.set()))
    job.run(crystal.config.folder, job.Job(work.transcripts), stop)
    assert await texts(crystal, session.id) == ALL


async def test_imports_at_the_same_time_take_turns(crystal, session):
    reports = await asyncio.gather(*(crystal.import_conversations() for _ in range(3)))
    assert sorted(report.imported for report in reports) == [0, 0, 1]
    assert await listed(crystal) == {session.id}
