"""Changes of remote and folder in any order, with or without an import between them."""

import random

import pytest

from crystal_mcp.interfaces.demo.transcripts import ClaudeSession
from crystal_mcp.store.filters import Filters
from tests.helpers.repositories import git, new_repository


class Checkout:
    def __init__(self, folder):
        self.folder, self.has_remote, self.sessions = folder, False, 0
        folder.mkdir(parents=True)
        (folder / "notes.txt").write_text("Plans")

    def commit(self, _):
        new_repository(self.folder)

    def set_remote(self, number):
        self.commit(number)
        verb = "set-url" if self.has_remote else "add"
        git(self.folder, "remote", verb, "origin", f"example.com:{self.folder.name}/{number}")
        self.has_remote = True

    def remove_remote(self, _):
        if self.has_remote:
            git(self.folder, "remote", "remove", "origin")
            self.has_remote = False

    def move(self, number):
        self.folder = self.folder.rename(self.folder.with_name(f"{self.folder.name[:4]}{number}"))


@pytest.mark.parametrize("seed", range(4))
async def test_two_projects_stay_whole_and_apart(crystal, home, seed):
    chance, done = random.Random(seed), []
    seen, waiting = set(), set()
    checkouts = [Checkout(home / "code" / name) for name in ("shop", "blog")]

    def work(checkout):
        ClaudeSession(home, cwd=checkout.folder).user("Hello")
        checkout.sessions += 1
        waiting.add(checkout.folder)

    async def take_in():
        await crystal.import_conversations()
        seen.update(waiting)

    for checkout in checkouts:
        work(checkout)
    await take_in()
    for number in range(8):
        checkout = chance.choice(checkouts)
        change = chance.choice(["commit", "set_remote", "remove_remote", "move", "move"])
        if change == "move" and checkout.folder in waiting - seen:
            await take_in()  # nothing would tie a place that was never seen to the project
            done.append("import")
        getattr(checkout, change)(number)
        done.append(f"{checkout.folder.name} {change}")
        if chance.random() < 0.5:
            work(checkout)
            done.append("work")
        if chance.random() < 0.4:
            await take_in()
            done.append("import")
    await crystal.import_conversations()
    for checkout in checkouts:
        found = await crystal.conversations(Filters(project=str(checkout.folder)))
        assert found.total == checkout.sessions, ", ".join(done)
