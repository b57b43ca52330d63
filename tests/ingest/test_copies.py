"""Forks and resumed sessions that repeat another."""

import json
from itertools import permutations

import pytest

from crystal_mcp.interfaces.demo.transcripts import ClaudeSession, CodexSession
from tests.helpers.related import fork
from tests.helpers.stored import found, fresh_import, listed, texts


@pytest.fixture(params=[ClaudeSession, CodexSession])
def original(request, home):
    return request.param(home).user("Why is it slow?").reply("A zeppelin.").shell("make", "ok")


async def test_a_repeated_session_is_one_conversation_under_either_id(crystal, home, original):
    longer = fork(original, home).user("Go on")
    assert await listed(crystal) == {longer.id}
    assert (await crystal.conversation(original.id)).id == longer.id
    assert await found(crystal, "zeppelin") == [longer.id]


async def test_copies_part_when_both_grow(crystal, home, original):
    other = fork(original, home).user("Go left")
    await crystal.import_conversations()
    original.user("Go right")
    assert await listed(crystal) == {original.id, other.id}
    assert (await texts(crystal, original.id))[-1] == "Go right"


async def test_copies_still_part_after_one_lost_its_start(crystal, home, original):
    other = fork(original, home).user("Go left")
    await crystal.import_conversations()
    other.path.write_bytes(other.path.read_bytes().splitlines(keepends=True)[0])
    other.reply("Went left.")
    await crystal.import_conversations()
    original.user("Go right")
    assert await listed(crystal) == {original.id, other.id}


async def test_the_order_of_import_does_not_matter(home, tmp_path, original):
    paths = [original.path, fork(original, home).path, fork(original, home).user("Go on").path]
    orders = enumerate(permutations(paths))
    first, *rest = [await fresh_import(tmp_path / str(n), *order) for n, order in orders]
    assert rest == [first] * 5


async def test_sessions_that_only_say_the_same_are_two(crystal, home):
    ids = {ClaudeSession(home).user("Hello").reply("Hi").id for _ in range(2)}
    assert await listed(crystal) == ids


async def test_a_resume_that_renews_every_uuid_and_time_is_a_copy(crystal, home):
    first = ClaudeSession(home).user("Who calls it?").reply("No one.")
    second = ClaudeSession(home, start="2026-04-01T00:00:00")
    for line in map(json.loads, first.path.read_bytes().splitlines()):
        second.line(line["type"], message=line["message"])
    assert await listed(crystal) == {first.id}
    second.user("Go on")
    assert await listed(crystal) == {second.id}


@pytest.mark.parametrize("writer", [ClaudeSession, CodexSession])
async def test_renamed_files_keep_their_own_ids(crystal, home, tmp_path, writer):
    sessions = [writer(home).user(text) for text in ("One", "Two")]
    for session in sessions:
        (folder := tmp_path / "saved" / session.id / "logs").mkdir(parents=True)
        session.path.rename(folder / "chat.jsonl")
    await crystal.import_conversations(tmp_path / "saved")
    assert [await texts(crystal, session.id) for session in sessions] == [["One"], ["Two"]]
