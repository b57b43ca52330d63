"""Sync as real processes run it: the commands, the server in the background, and under faults."""

import json
import os
import random
import subprocess
import sys
from contextlib import ExitStack, suppress
from pathlib import Path

import pytest

from crystal_mcp.errors import InvalidInput, NotFound
from crystal_mcp.sync.address import Address
from tests.conftest import MACHINE
from tests.helpers.postgres import (
    PASSWORD,
    forget,
    memory_of,
    query,
    repository,
    settle,
    share,
    titles,
    write,
)
from tests.helpers.stdio import Server, wait_until

STEPS = 150


def environment(crystal):
    return os.environ | {"CRYSTAL_DATA_DIR": str(crystal.config.folder)}


async def test_the_commands_never_show_the_password(cli, crystal, database, shop):
    await write(crystal, shop, "note")
    said = [
        cli("sync", "init", database.url("keeper"), "--member", "dev1"),
        cli("sync", "connect", database.url("dev1", PASSWORD + "x"), fails=True).stderr,
        cli("sync", "connect", "-", input=database.url("dev1") + "\n"),
        planned := cli("sync", "share", ".", "--team", "--dry-run", cwd=shop),
        shared := cli("sync", "share", "shop", "--team"),
        status := cli("sync", "status"),
        cli("status"),
    ]
    assert PASSWORD not in str(said)
    assert planned == [{"kind": "note", "title": "note", "project": "shop", "audience": "team"}]
    assert shared["sent"] == 1 and status["projects"][0]["audience"] == "team"
    file = crystal.config.folder / "sync.url"
    assert file.stat().st_mode & 0o777 == 0o600
    assert cli("sync", "unshare", "shop")[0]["audience"] == "nobody"
    assert cli("sync", "disconnect") == {"connected": False} and not file.exists()
    assert "crystal sync connect" in cli("sync", "now", fails=True).stderr


async def test_unsharing_covers_the_key_from_before_a_remote_was_added(machine, home):
    laptop = await machine("dev1")
    (folder := home / "code" / "shop").mkdir(parents=True)
    await share(laptop, folder, "team")
    await laptop.sync.unshare(str(repository(home, "shop")))
    assert (await laptop.sync.status()).projects == []


@pytest.mark.parametrize("password", ["sec@ret", "sec/ret", "sec?ret", "sec%ret", "sec ret"])
def test_a_password_that_would_be_misread_is_refused_without_repeating_it(password):
    with pytest.raises(InvalidInput) as refusal:
        Address(f"postgresql://dev1:{password}@127.0.0.1/memory")
    assert "sec" not in str(refusal.value)


def test_a_password_in_the_query_is_hidden_too():
    address = Address("postgres://[::1]:5432/memory?user=dev1&password=s%40cret")
    assert (address.shown, address.scrubbed("s@cret s%40cret")) == ("[::1]:5432/memory", "*** ***")


def test_a_url_may_leave_its_host_to_the_query():
    assert Address("postgresql://dev1:secret@/memory?host=/run/proxy").shown == "dev1@/memory"


@pytest.mark.parametrize("command", [[], ["now"], ["connect", "-"], ["share"], ["unshare"]])
def test_a_url_in_the_wrong_place_is_not_repeated(cli, command):
    said = cli("sync", *command, "postgresql://dev1:s3cret@127.0.0.1/memory", fails=True, input="")
    assert "Error" in said.stderr and "s3cret" not in said.stderr


def test_without_the_extra_only_sync_is_missing_and_says_how_to_install_it():
    def run(*arguments):
        code = "import sys; sys.modules['psycopg'] = None; import crystal_mcp.__main__"
        return subprocess.run([sys.executable, "-c", code, *arguments], capture_output=True)

    assert json.loads(run("status").stdout)["sync"] is None
    assert b"pip install '.[sync]'" in run("sync", "now").stderr


async def test_servers_sync_by_themselves_and_outlast_the_database(machine, cluster, shop):
    laptop, other = await machine("dev1"), await machine("dev2")
    await share(laptop, shop, "team")
    with Server(env=environment(laptop)) as first, Server(env=environment(other)) as second:
        for server in first, second:
            server.open()
        await write(laptop, shop, "before")
        wait_until(lambda: titles(other) == ["before"])
        await write(laptop, shop, "woken")
        # Sooner than the round that would come without a notification.
        wait_until(lambda: second.search("woken"), seconds=40)
        with cluster.down():
            await write(laptop, shop, "during")
        wait_until(lambda: "during" in titles(other))


class Syncer:
    def __init__(self, crystal):
        self._environment = environment(crystal)
        self.start()

    def start(self):
        script = Path(__file__).parents[1] / "helpers/syncer.py"
        self.process = subprocess.Popen(
            [sys.executable, "-P", script], env=self._environment, stdout=subprocess.PIPE, bufsize=0
        )

    def finish_a_round(self):
        assert self.process.stdout.read(4096), "It failed by itself."

    def kill(self):
        with self.process:
            self.process.kill()


@pytest.mark.parametrize("seed", MACHINE.get("CRYSTAL_TEST_SEEDS", "1").split())
async def test_three_stores_converge_under_faults_and_lose_no_write(
    machine, database, shop, home, seed
):
    chance, roles = random.Random(seed), ("dev1", "dev1", "dev2")
    machines, diary = [await machine(role) for role in roles], repository(home, "diary")
    await share(machines[0], diary, "private")
    for crystal in machines[::2]:
        await share(crystal, shop, "team")
    written, owners, forgotten = {}, {}, set()
    actions = ["write"] * 6 + ["edit"] * 8 + ["link"] * 3 + ["retire", "unlink", "forget"]
    faults = ["kill"] * 6 + ["disconnect"] * 3 + ["connect"] * 3 + ["restart"] * 2
    plan = chance.choices(actions, k=STEPS) + faults
    chance.shuffle(plan)

    with ExitStack() as running:
        syncers = [Syncer(crystal) for crystal in machines]
        for syncer in syncers:
            running.callback(syncer.kill)
        for step, action in enumerate(plan):
            which, pick, again = chance.randrange(3), chance.random(), chance.random()
            crystal, role, text = machines[which], roles[which], f"text {step}"
            syncers[which].finish_a_round()
            held = query(crystal, "SELECT id, title FROM notes ORDER BY title")
            if action == "kill":
                syncers[which].kill()
                syncers[which].start()
            elif action == "restart":
                database.cluster.crash()
                database.cluster.start()
            elif action == "disconnect":
                await crystal.sync.disconnect()
            elif action == "connect":
                await crystal.sync.connect(database.url(role))
            elif action == "write" or not held:
                is_private = role == "dev1" and pick < 0.3
                title = f"{'private' if is_private else 'team'} {step:03}."
                await write(crystal, diary if is_private else shop, title, summary=text)
                written[title], owners[title] = {text}, role
            else:
                (id, title), (second, _) = (held[int(n * len(held))] for n in (pick, again))
                # The note may just have gone, or the link may exist.
                with suppress(NotFound, InvalidInput):
                    if action == "edit":
                        seen = await crystal.notes.get(id)
                        await crystal.notes.update(id, {"summary": text}, based_on=seen.revision)
                        overruled = {seen.summary, *seen.conflicts.get("summary", [])}
                        written[title] = written[title] - overruled | {text}
                    elif action == "retire":
                        await crystal.notes.update(id, retired=again < 0.6)
                    elif action == "link":
                        await crystal.notes.link(id, second, "SIMILAR_TO", text)
                    elif action == "unlink":
                        for link in (await crystal.notes.relations(id))[:1]:
                            await crystal.notes.unlink(link.id)
                    elif owners[title] == role:
                        await forget(crystal, id)
                        forgotten.add(title)

    for crystal, role in zip(machines, roles, strict=True):
        await crystal.sync.connect(database.url(role))
    await settle(*machines)
    laptop, desktop, other = map(memory_of, machines)
    assert laptop == desktop == memory_of(await machine("dev1"))
    assert other == memory_of(await machine("dev2"))
    assert {title: note[:-1] for title, note in other.items()} == {
        title: note[:-1] for title, note in laptop.items() if title.startswith("team")
    }
    assert laptop.keys() == written.keys() - forgotten
    for title, (saved, *_) in laptop.items():
        note = json.loads(saved)
        assert {note["summary"], *note.get("conflicts", {}).get("summary", [])} == written[title]
    assert not any(title in database.text() for title in forgotten)
    for crystal in machines:
        assert query(crystal, "SELECT id FROM documents WHERE stale_from IS NOT NULL") == []
