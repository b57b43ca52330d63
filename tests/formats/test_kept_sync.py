"""A sync server and two members' stores, as the first release left them, carry on.

In `sync2`, dev1 shares `shop` with the team and `diary` privately, and has forgotten a note. dev2
has yet to hear of that, and has edited it. Each has an unsent change to the note "Pool".
The server's file is the output of `pg_dump --inserts`.
"""

import lzma
import os
import shutil
import subprocess
from contextlib import AsyncExitStack, closing
from pathlib import Path

import apsw
import pytest

from crystal_mcp.api import Crystal
from crystal_mcp.config import Config
from crystal_mcp.store.db import FILE_NAME
from crystal_mcp.store.filters import Filters
from tests.helpers.postgres import MEMBERS, id_of, memory_of, programs, settle, share, titles, write
from tests.helpers.repositories import git, new_repository

KEPT = Path(__file__).with_name("sync2")
DIARY = "git:1a81c95dafefe7f3847aebe6"


@pytest.fixture
def kept_server(cluster):
    server = cluster.new_database()
    server.sql("admin", lzma.decompress((KEPT / "server.sql.xz").read_bytes()))
    return server


@pytest.fixture
def clones(home):
    """dev1's two clones, which are older than the stores. Their keys do not depend on the place."""
    for name in "shop", "diary":
        clone = new_repository(home / "code" / name, f"git@example.com:team/{name}.git")
        os.utime(clone / ".git/description", (1, 1))
    return home / "code"


@pytest.fixture
def before_the_upgrade():
    """Tests that change the clones or the server first give this a value."""


@pytest.fixture
async def members(kept_server, clones, before_the_upgrade, tmp_path, monkeypatch):
    if before_the_upgrade:
        before_the_upgrade(clones, kept_server)
    monkeypatch.setenv("CRYSTAL_EMBEDDING_PROVIDER", "none")
    async with AsyncExitStack() as stores:
        opened = []
        for role in MEMBERS:
            (tmp_path / role).mkdir(0o700)
            store = lzma.decompress((KEPT / f"{role}.db.xz").read_bytes())
            (tmp_path / role / FILE_NAME).write_bytes(store)
            with closing(apsw.Connection(str(tmp_path / role / FILE_NAME))) as db:
                move = "UPDATE notes SET cwd = replace(cwd, '/tmp/dev/code', ?)"
                db.execute(move, (str(clones),))
            opened.append(await stores.enter_async_context(Crystal(Config(tmp_path / role))))
            await opened[-1].sync.connect(kept_server.url(role))
        yield opened


async def test_a_new_server_has_the_same_schema(kept_server, database):
    def schema(server):
        command = [programs() / "pg_dump", "--schema-only", server.url("admin")]
        lines = subprocess.run(command, check=True, capture_output=True).stdout.splitlines()
        return [line for line in lines if not line.startswith(b"\\")]  # those hold a random key

    # Through a dump as well, which changes how PostgreSQL brackets a condition.
    restored = database.cluster.new_database()
    restored.sql("admin", b"\n".join(schema(database)))
    assert schema(restored) == schema(kept_server)


async def test_unsent_changes_merge_and_what_was_forgotten_or_private_stays_so(
    members, kept_server
):
    await settle(*members)
    assert list(map(titles, members)) == [["Diary", "Pool", "Retired"], ["Pool", "Retired"]]
    for crystal in members:
        pool = await crystal.notes.get(id_of(crystal, "Pool"))
        assert (pool.summary, pool.root_cause) == ("second", "unsent on the laptop")
        assert (pool.tags, pool.conflicts) == (["db", "unsent"], {})
        assert (await crystal.notes.get(id_of(crystal, "Retired"))).retired
        assert len(await crystal.notes.relations(pool.id)) == 1
    choices = (await members[0].sync.status()).projects
    assert [(c.name, c.audience) for c in choices] == [("diary", "private"), ("shop", "team")]
    assert "walrus" not in kept_server.text()


async def test_a_team_gets_none_of_the_history_that_was_sent_privately(members, kept_server):
    assert "confession" in kept_server.text()
    await share(members[0], "diary", "team")
    await settle(*members)
    assert "Diary" in titles(members[1]) and "confession" not in kept_server.text()


def change_the_clones(clones, _):
    git(clones / "shop", "remote", "set-url", "origin", "git@example.org:me/store.git")
    shutil.rmtree(clones / "diary")
    new_repository(clones / "diary", "git@example.com:team/blog.git")


@pytest.mark.parametrize("before_the_upgrade", [change_the_clones])
async def test_projects_are_joined_to_their_folders_and_shared_no_wider(
    members, clones, kept_server
):
    laptop, other = members
    for name, count in ("shop", 1), ("diary", 0):
        assert (await laptop.notes.page(Filters(project=str(clones / name)))).total == count
    await write(laptop, clones / "shop", "Under the new remote")
    await settle(*members)
    assert titles(other) == ["Pool", "Retired"] and "new remote" not in kept_server.text()
    await laptop.sync.unshare(str(clones / "shop"))
    await settle(*members)
    assert titles(other) == []


def share_the_diary_as_the_first_release_did(_, server):
    server.sql("dev1", "SELECT crystal.choose(%s, 'diary', 'team', false)", [DIARY])
    assert "confession" in server.text("dev2")


@pytest.mark.parametrize("before_the_upgrade", [share_the_diary_as_the_first_release_did])
async def test_a_history_that_the_first_release_gave_a_team_is_taken_back(
    members, kept_server, tmp_path
):
    assert "confession" not in kept_server.text()
    async with Crystal(Config(tmp_path / "newcomer")) as newcomer:
        await newcomer.sync.connect(kept_server.url("dev2"))
        await settle(*members, newcomer)
        assert memory_of(newcomer) == memory_of(members[0]) == memory_of(members[1])
        diary = await newcomer.notes.get(id_of(newcomer, "Diary"))
        assert (diary.summary, diary.conflicts) == ("edited out", {})
