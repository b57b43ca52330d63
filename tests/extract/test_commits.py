import pytest

from crystal_mcp.interfaces.demo.transcripts import ClaudeSession, CodexSession
from crystal_mcp.store import commits
from crystal_mcp.store.db import one
from tests.helpers.stored import found

HASH = "1a2b3c4d5e6f708192a3b4c5d6e7f8091a2b3c4d"
URL = "https://github.com/acme/shop/pull/12"
LOG = "git log --oneline -3", "1a2b3c4 (HEAD -> main) Round half up\n9f8e7d6 Add the cart"


async def made(crystal, session):
    await crystal.import_conversations()

    def read(db):
        return commits.made_in(db, one(db, "SELECT id FROM sessions WHERE uid = ?", session.id))

    commits_made, requests = await crystal.store.read(read)
    return [each[2:] for each in commits_made] + [each.url for each in requests]


@pytest.mark.parametrize(
    "runs",
    [
        [("git add -A && git commit -m x", "[main 1a2b3c4] Round half up\n 1 file changed")],
        [("git -C 'my shop' commit -m x", "ok\n[main (Root-Commit) 1a2b3c4] Round half up")],
        [("git cherry-pick 9f8e7d6", "[detached HEAD 1a2b3c4] Round half up")],
        [("git commit -qm x", ""), LOG, LOG],
        [("git commit -qm x && git log --oneline -1", "1a2b3c4 Round half up")],
    ],
)
@pytest.mark.parametrize("writer", [ClaudeSession, CodexSession])
async def test_a_commit_is_recorded(crystal, home, writer, runs):
    session = writer(home).user("Commit it")
    for run in runs:
        session.shell(*run)
    assert await made(crystal, session) == [("1a2b3c4", "Round half up")]


@pytest.mark.parametrize(
    "runs",
    [
        [LOG],
        [("cat old.log", f"[main 1a2b3c4] Round half up\n{URL}")],
        [("git commit -qm x", "hook failed", 1), LOG],
        [("git commit -qm x", ""), ("git checkout main", ""), LOG],
        [("git commit -qm x", ""), ("git log --oneline origin/main", LOG[1])],
        [("gh pr view", URL), ("gh pr create", f"a pull request already exists:\n{URL}", 1)],
    ],
)
async def test_what_was_only_printed_is_not(crystal, home, runs):
    session = ClaudeSession(home).user("Look around")
    for run in runs:
        session.shell(*run)
    assert await made(crystal, session) == []


async def test_a_pull_request_is_recorded_from_a_command_or_a_tool(crystal, home):
    other = "https://gitlab.example.com/acme/web/shop/-/merge_requests/7"
    session = ClaudeSession(home).user("Open them").shell("glab mr create --fill", other)
    session.tool("mcp__github__create_pull_request", {"title": "x"}, f'{{"html_url":"{URL}"}}')
    assert await made(crystal, session) == [other, URL]


@pytest.mark.parametrize("query", [HASH[:7], HASH[:9], HASH, f"commit {HASH.upper()}"])
async def test_a_search_for_a_hash_first_finds_who_made_it(crystal, home, query):
    maker = ClaudeSession(home).user("Commit it").shell("git commit -m x", f"[main {HASH[:8]}] Up")
    reader = ClaudeSession(home, start="2026-04-01").user(f"Is {HASH} or {HASH[:7]} to blame?")
    await crystal.import_conversations()
    assert (await found(crystal, query))[0] == maker.id
    assert maker.id not in await found(crystal, HASH[:7] + "0" * 33)
    assert reader.id in await found(crystal, HASH)
