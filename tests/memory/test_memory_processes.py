"""The memory loop through real servers, commands and git."""

import signal
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack

import pytest

from crystal_mcp import projects
from crystal_mcp.interfaces.demo.transcripts import ClaudeSession
from tests.helpers.remembered import DATES, POOL, REFUSED_AGAIN, SHOP, fixed, ids, recall, write
from tests.helpers.repositories import git
from tests.helpers.stdio import Server


def commit(shop, text):
    (shop / "worker.py").write_text(text)
    git(shop, "add", ".")
    git(shop, "commit", "-m", "Work")


def save(server, word):
    memory = POOL | {"resolution": f"Release {word} in a finally block"}
    task = {"goal": "Mend the pool", "project_dir": SHOP}
    return server.call(
        "write_task_memory", mode="auto", source_run_key="run", task=task, memory=memory
    )[0]


@pytest.fixture(autouse=True)
def keywords_only(monkeypatch, home):
    monkeypatch.setenv("CRYSTAL_EMBEDDING_PROVIDER", "none")


@pytest.fixture
def shop(tmp_path):
    (shop := tmp_path / "shop").mkdir()
    git(shop, "init")
    git(shop, "remote", "add", "origin", "git@example.com:acme/shop.git")
    commit(shop, 'HOST = "localhost"\n')
    return shop


def test_a_fix_is_recalled_as_present_then_changed_then_reverted(shop, home, cli):
    fixed(home, shop)
    cli("import")
    commit(shop, 'HOST = "redis.internal"\n')
    git(shop, "worktree", "add", "-b", "other", worktree := shop.with_name("other"))
    with Server() as server:
        server.open()

        def validity(folder=shop):
            task = {"goal": "Mend", "project_dir": str(folder), "error_signatures": [REFUSED_AGAIN]}
            found, _ = server.call("recall_for_task", mode="debug", task=task)
            return found["project_memories"][0]["validity"]

        assert validity()["state"] == "present"
        commit(shop, 'HOST = "redis.internal"\n\n\n\nPORT = 1\n')
        assert validity()["state"] == "changed"
        git(shop, "revert", "--no-edit", "HEAD", "HEAD~")
        assert validity()["state"] == "gone"
        assert "reverted" in validity()["detail"]
        assert validity(worktree)["state"] == "present"


async def test_a_note_is_not_checked_against_another_repository(shop, crystal):
    key = projects.identify("", "example.com/acme/blog").key
    await write(crystal, None, task={"project_key": key}, files_touched=["worker.py"])
    [item] = (await recall(crystal, "pool ran dry", shop, project_key=key)).project_memories
    assert item.validity.state == "unknown"


async def test_eight_processes_write_400_memories_and_a_kill_loses_none(crystal):
    def write_fifty_and_die(number, server):
        words = [f"handle{number}x{count}" for count in range(50)]
        receipts = {word: save(server, word) for word in words}
        server.process.send_signal(getattr(signal, "SIGKILL", signal.SIGTERM))
        return receipts

    with ExitStack() as stack, ThreadPoolExecutor(8) as threads:
        servers = [stack.enter_context(Server()) for _ in range(8)]
        list(threads.map(Server.open, servers))
        answers = list(threads.map(write_fifty_and_die, range(8), servers))
    assert (await crystal.notes.page()).total == 400
    for receipts in answers:
        for word, receipt in receipts.items():
            assert ids((await crystal.search(word, limit=1)).hits) == [receipt["note_id"]]


def test_fix_takes_an_error_or_piped_output(shop, home, cli):
    fixed(home, shop)
    cli("import")
    output = f"\x1b[31mStarting\x1b[0m\r\n{REFUSED_AGAIN}\r\nmake: *** [worker] Error 1\r\n"
    for found in cli("fix", REFUSED_AGAIN, cwd=shop), cli("fix", input=output, cwd=shop):
        [item] = found["project_memories"]
        assert item["resolution"] == "Changed worker.py."
        assert item["origin"].startswith("extracted")
    assert len(cli("fix", REFUSED_AGAIN, cwd=home)["other_project_memories"]) == 1
    assert "Give the error" in cli("fix", fails=True).stderr


async def test_why_lists_decisions_then_the_conversations_behind_a_file(shop, home, crystal, cli):
    ClaudeSession(home, "editor", shop).user("Use the new host").edit(shop / "worker.py", "a", "b")
    ClaudeSession(home, "namesake", shop).user("Other").edit(shop / "old/worker.py", "a", "b")
    await crystal.import_conversations()
    decision = {"outcome_type": "decision", "decisions": ["Keep one queue"]}
    await write(crystal, shop, **decision, files_touched=["worker.py"])
    await write(crystal, shop, **DATES, files_touched=["worker.py"])
    found = cli("why", "worker.py", "--limit", 1, cwd=shop)
    assert [note["decisions"] for note in found["notes"]] == [["Keep one queue"]]
    [touch] = cli("why", shop / "worker.py")["conversations"]
    assert (touch["conversation_id"], touch["prompt"]) == ("editor", "Use the new host")
    assert "is a folder" in cli("why", shop, fails=True).stderr


@pytest.mark.parametrize("command", ["crystal fix oops", "make | crystal fix", "crystal why a.py"])
async def test_what_crystal_printed_is_not_indexed_again(crystal, home, command):
    ClaudeSession(home).user("Look it up").shell(command, "recollected quagga")
    await crystal.import_conversations()
    assert not (await crystal.search("quagga")).hits
