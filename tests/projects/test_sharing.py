"""An alias or a merge never widens what is shared, and unsharing reaches all of a project."""

import pytest

from crystal_mcp.errors import InvalidInput
from crystal_mcp.models.sync import Choice
from crystal_mcp.projects import key_of
from crystal_mcp.store.filters import Filters
from tests.helpers import remembered
from tests.helpers.postgres import memory_of, settle, share, titles, write
from tests.helpers.repositories import git, new_repository

TEAM, PRIVATE = "git@example.com:team/shop.git", "git@example.org:me/shop.git"


@pytest.fixture
def clone(home):
    return new_repository(home / "shop", TEAM)


async def test_work_under_a_new_remote_waits_to_be_shared(machine, clone, home):
    laptop, other = await machine("dev1"), await machine("dev2")
    old = (await laptop.notes.get(await write(laptop, clone, "Before"))).project_key
    await share(laptop, clone, "team")
    session = remembered.ClaudeSession(home, cwd=clone).user("Go private")
    await laptop.import_conversations()

    git(clone, "remote", "set-url", "origin", PRIVATE)
    session.shell("make worker", remembered.REFUSED, 1)
    session.edit(f"{clone}/worker.py", "localhost", "redis").shell("make worker", "started")
    await laptop.import_conversations()
    await write(laptop, clone, "After")
    await remembered.write(laptop, None, task={"project_key": old})
    await write(laptop, new_repository(home / "diary"), "Merged in")
    await laptop.projects.merge(["diary"], "shop")
    await settle(laptop, other)
    assert (len(titles(laptop)), titles(other)) == (5, ["Before"])

    with pytest.raises(InvalidInput, match="several remotes"):
        await share(laptop, "shop", "team")
    await laptop.sync.unshare(str(clone))
    await settle(laptop, other)
    assert (titles(other), (await laptop.sync.status()).projects) == ([], [])


async def test_a_shared_card_takes_no_news_from_a_session_that_has_gone_private(
    machine, clone, home
):
    laptop, other = await machine("dev1"), await machine("dev2")
    session = remembered.fixed(home, str(clone))
    await laptop.import_conversations()
    await share(laptop, clone, "team")

    git(clone, "remote", "set-url", "origin", PRIVATE)
    session.shell("make worker", remembered.REFUSED, 1)
    session.edit(f"{clone}/worker.py", "redis", "secret.host").shell("make worker", "started")
    await laptop.import_conversations()
    await settle(laptop, other)
    assert "secret.host" in str(memory_of(laptop)) and len(titles(other)) == 1
    assert "secret.host" not in str(memory_of(other))


async def test_sharing_one_clone_leaves_out_the_other_remote_but_narrows_it(machine, clone, home):
    laptop, other = await machine("dev1"), await machine("dev2")
    await write(laptop, clone, "For the team")
    git(clone, "remote", "set-url", "origin", PRIVATE)
    await write(laptop, clone, "Mine")
    await share(laptop, new_repository(home / "second", TEAM), "team")
    await settle(laptop, other)
    assert titles(other) == ["For the team"]
    await share(laptop, clone, "private")
    await settle(laptop, other)
    assert titles(other) == []


async def test_a_choice_made_for_one_spelling_of_a_remote_stays_in_force(machine, home):
    laptop, other = await machine("dev1"), await machine("dev2")
    await laptop.sync.share([Choice(key_of("git", "ssh.github.com/acme/api"), "api", "team")])
    await write(laptop, new_repository(home / "a", "ssh://git@ssh.github.com:443/acme/api"), "New")
    await settle(laptop, other)
    assert titles(other) == ["New"]
    await laptop.sync.unshare(str(new_repository(home / "b", "https://github.com/acme/api")))
    assert (await laptop.sync.status()).projects == []


async def test_machines_that_met_a_project_under_different_keys_agree(machine, home):
    laptop, desktop, other = await machine("dev1"), await machine("dev1"), await machine("dev2")
    first = new_repository(home / "shop")
    await write(laptop, first, "Before the remote")
    git(first, "remote", "add", "origin", TEAM)
    second = new_repository(home / "elsewhere" / "store", TEAM)
    await write(desktop, second, "From the desktop")
    await share(laptop, first, "private")
    await desktop.sync.now()
    assert (await desktop.notes.page(Filters(project=second))).total == 2

    await desktop.projects.split([str(second)])
    await settle(desktop, laptop, other)
    assert len(await laptop.projects.all()) == len(await desktop.projects.all()) == 2
    assert await other.projects.all() == []
