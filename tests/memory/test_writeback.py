import json
from contextlib import closing

import pytest

from crystal_mcp import projects
from crystal_mcp.errors import InvalidInput
from crystal_mcp.interfaces.demo.transcripts import ClaudeSession
from crystal_mcp.models.notes import Snippet
from crystal_mcp.notes import relations
from crystal_mcp.store.db import connect, rows
from crystal_mcp.store.projects import links
from tests.helpers.remembered import BLOG, DATES, SHOP, ids, recall, write

SAME = {"resolution": "release the connection in a  finally block."}
RETRIED = {"mode": "auto", "given": {"source_run_key": "run-1"}}
REWORDED = {
    "title": "Pool exhaustion",
    "summary": "Under load the database connection pool was exhausted",
    "resolution": "Always release connections in a finally block",
}


async def test_a_memory_is_found_as_soon_as_it_is_written(crystal):
    receipt = await write(crystal)
    assert (receipt.decision, receipt.reason) == ("created", "created-new-memory")
    assert ids((await crystal.search("pool ran dry")).hits) == [receipt.note_id]


@pytest.mark.parametrize(
    "memory",
    [DATES, SAME, REWORDED, {"summary": "Fixed"}, DATES | {"folder": None}],
    ids=["created", "merged", "linked", "skipped", "no project"],
)
async def test_a_retry_replays_its_receipt_exactly(crystal, memory):
    await write(crystal)
    first = await write(crystal, **RETRIED, **memory)
    notes = await crystal.notes.page()
    assert await write(crystal, **RETRIED, **memory) == first
    assert await crystal.notes.page() == notes


async def test_a_retry_is_replayed_though_the_project_became_known(crystal, home, monkeypatch):
    monkeypatch.chdir(home)
    first = await write(crystal, None, **RETRIED)
    await write(crystal, home, **DATES)
    assert await write(crystal, None, **RETRIED) == first


async def test_a_retry_does_not_bring_back_a_forgotten_memory(crystal):
    first = await write(crystal, **RETRIED)
    await crystal.forget(await crystal.would_forget([first.note_id]))
    assert await write(crystal, **RETRIED) == first
    assert not (await crystal.notes.page()).items


async def test_another_memory_under_the_same_run_key_is_stored(crystal):
    receipts = [await write(crystal, **RETRIED, **memory) for memory in ({}, DATES)]
    assert [receipt.note_id for receipt in receipts] == [1, 2]


@pytest.mark.parametrize(
    ("memory", "lacking"),
    [
        ({"summary": "Fixed the bug"}, ["summary"]),
        ({"summary": "修好了"}, ["summary"]),
        ({"summary": "done " * 20}, ["summary"]),
        (
            {"root_cause": "n/a", "resolution": "fixed"},
            ["experience_core", "root_cause_or_resolution"],
        ),
        ({"outcome_type": "decision"}, ["decisions"]),
        ({"outcome_type": "pattern"}, ["reusable_patterns"]),
        ({"outcome_type": "pitfall"}, ["pitfalls_and_resolution_or_pattern"]),
    ],
)
async def test_a_thin_memory_is_skipped_with_what_it_lacks(crystal, memory, lacking):
    receipt = await write(crystal, **RETRIED, **memory)
    assert (receipt.decision, receipt.reason, receipt.warnings) == (
        "skipped",
        "low-signal",
        lacking,
    )
    assert "mode manual" in receipt.advice and not (await crystal.notes.page()).items


@pytest.mark.parametrize("rule", ["Use tabs", "Never force-push", "先备份"])
@pytest.mark.parametrize("kind", ["fix", "pitfall", "pattern", "decision"])
async def test_what_the_user_asks_to_remember_is_kept(crystal, rule, kind):
    bare = dict.fromkeys(["title", "root_cause", "resolution"])
    receipt = await write(crystal, **bare, summary=rule, outcome_type=kind)
    assert (receipt.decision, receipt.warnings, receipt.advice) == ("created", [], None)
    assert ids((await crystal.search(rule)).hits) == [receipt.note_id]


@pytest.mark.parametrize("is_listed", [True, False])
async def test_a_hit_marks_a_pitfall_as_one(crystal, is_listed):
    mistake = "Truncate the ledger table"
    bare = {"summary": mistake, "root_cause": None, "resolution": None, "outcome_type": "pitfall"}
    await write(crystal, **({"pitfalls": [mistake]} if is_listed else bare))
    [hit] = (await crystal.search("truncate ledger")).hits
    assert hit.snippet == "Pitfall: Truncate the ledger table"


@pytest.mark.parametrize(
    ("summary", "resolution"),
    [
        ("高并发时数据库连接池被耗尽，接口超时", "异常后释放连接"),
        ("負荷が高いと接続プールが枯渇していた", "例外の後で接続を解放する"),
        ("Под нагрузкой заканчивался пул соединений", "Освобождать соединение"),
        ("พูลการเชื่อมต่อหมดเมื่อมีโหลดสูงมาก", "คืนการเชื่อมต่อทุกครั้ง"),
    ],
)
async def test_a_lesson_is_kept_in_any_language(crystal, summary, resolution):
    await write(
        crystal, **RETRIED, title=None, summary=summary, root_cause=None, resolution=resolution
    )
    assert ids((await recall(crystal, summary)).project_memories) == [1]


async def test_the_same_memory_merges_and_brings_its_tags(crystal):
    await write(crystal, tags=["db"])
    receipt = await write(crystal, **SAME, title=None, tags=["load"])
    assert (receipt.decision, receipt.note_id, receipt.merged_into_note_id) == ("merged", None, 1)
    note = await crystal.notes.get(1)
    assert (note.tags, note.revision) == (["db", "load"], 2)


async def test_a_corrected_snippet_is_a_newer_note_linked_to_the_old(crystal):
    def sized(size):
        return write(crystal, code_snippets=[Snippet(f"POOL_SIZE = {size}")])

    async def newer_than(*notes):
        return [await crystal.store.read(relations.newer_alike, note) for note in notes]

    await sized(500)
    receipt = await sized(50)
    await write(crystal, **DATES)
    assert receipt.decision == "created" and "Note 1" in receipt.advice
    assert await newer_than(1, 2, 3) == [[2], [], []]
    assert (await sized(500)).merged_into_note_id == 1
    assert await newer_than(1, 2) == [[], [1]]


async def test_opposite_advice_and_other_projects_never_merge(crystal):
    await write(crystal)
    opposite = await write(crystal, resolution="Don't release the connection in a finally block")
    assert (opposite.note_id, (await write(crystal, BLOG)).note_id) == (2, 3)


async def test_a_long_memory_written_twice_is_one(crystal):
    long = {"key_conclusions": [f"Finding number {number}" for number in range(600)]}
    await write(crystal, **long)
    assert (await write(crystal, **long)).merged_into_note_id == 1


async def test_a_memory_merges_under_an_earlier_key_of_the_project(crystal):
    await write(crystal, None, task={"project_key": "old"})
    alias = "old", projects.identify(SHOP).key
    await crystal.store.write(links.merge, *alias)
    assert (await write(crystal, **SAME)).merged_into_note_id == 1


async def test_recall_serves_the_successor_and_mentions_the_old(crystal):
    await write(crystal, files_touched=["db.py"])
    await write(crystal, **DATES, given={"supersedes": 1})
    for found in (
        await recall(crystal, "the connection pool ran dry"),
        await recall(crystal, "Tidy up", files_touched=["db.py"]),
    ):
        [item] = found.project_memories
        assert (item.note_id, ids(item.supersedes)) == (2, [1])


async def test_a_note_is_superseded_only_once_and_in_its_own_project(crystal):
    await write(crystal)
    with pytest.raises(InvalidInput, match="another project"):
        await write(crystal, BLOG, **DATES, given={"supersedes": 1})
    await write(crystal, **DATES, given={"supersedes": 1})
    with pytest.raises(InvalidInput, match="Note 2 has already replaced note 1"):
        await write(crystal, **REWORDED, given={"supersedes": 1})


@pytest.mark.parametrize(
    ("given", "stored"),
    [("Claude Code", "claude"), ("qwen-code", "qwen-code"), ("通义", "通义"), (None, "unknown")],
)
async def test_any_agent_name_is_accepted(crystal, given, stored):
    await write(crystal, task={"source_agent": given})
    assert (await crystal.notes.get(1)).source_agent == stored


@pytest.mark.parametrize("given", [{}, {"source_run_key": "run", "scope": "global"}])
async def test_auto_mode_needs_a_run_key_and_a_project_scope(crystal, given):
    with pytest.raises(InvalidInput, match="mode"):
        await write(crystal, mode="auto", given=given)


async def test_broken_unicode_is_accepted_in_every_field(crystal):
    bad = "x\ud800"
    task = {"project_key": bad, "branch": bad, "source_agent": bad, "error_signatures": [bad]}
    await write(crystal, mode="auto", task=task, given={"source_run_key": bad}, tags=[bad])
    found = await recall(crystal, f"KeyError: pool ran dry {bad}", files_touched=[bad], **task)
    assert ids(found.project_memories) == [1]


async def test_forgetting_its_evidence_keeps_the_memory_but_no_trace(crystal, home):
    for id in "kept-session", "lost-session":
        ClaudeSession(home, id).user("Why is it slow?").reply("The pool is dry.")
    await crystal.import_conversations()
    await write(crystal, given={"session": "lost-session"})
    await write(crystal, **SAME, given={"session": "kept-session"})
    await crystal.forget(await crystal.would_forget(conversations=["lost-session"]))
    [item] = (await recall(crystal, "connection pool ran dry")).project_memories
    assert [proof.conversation_id for proof in item.evidence] == ["kept-session"]
    with closing(connect(crystal.config.folder)) as db:
        left = rows(db, "SELECT * FROM note_revisions; SELECT * FROM note_authors")
    assert "lost-session" not in json.dumps(left)
