import json
import shutil

import pytest

from crystal_mcp.errors import InvalidInput
from crystal_mcp.interfaces.demo.transcripts import ClaudeSession
from crystal_mcp.models.memory import AgentTask, Memory, RecallTask
from tests.helpers.chatcrystal import WHEN, old_folder
from tests.helpers.stored import found


@pytest.fixture
def old(home):
    return old_folder(home)


def files(folder):
    return {file: file.read_bytes() for file in folder.rglob("*") if file.is_file()}


async def test_everything_moves_and_the_folder_is_untouched(crystal, home, old):
    ClaudeSession(home, "live", "/srv/shop").user("The full one.").shell("ls", "a.txt")
    before = files(old)

    done = await crystal.migrate()

    assert files(old) == before
    assert done.counts["conversations"] == {
        "found": 3,
        "taken over": 1,
        "already here": 1,
        "demo": 1,
    }
    assert done.counts["notes"] == {"found": 5, "taken over": 3, "demo": 1, "empty or damaged": 1}
    assert done.counts["relations"] == {"found": 2, "taken over": 1, "orphaned": 1}
    assert [message.content for message in (await crystal.conversation("gone")).messages] == [
        "Where is the okapi stored?",
        "At postgres://app:[REDACTED:url-password]@db/x",
    ]
    assert (await crystal.conversation("live")).message_count == 3
    assert await found(crystal, "okapi") == ["gone", "gone"]

    summary = await crystal.notes.get((await crystal.conversation("gone")).note_id)
    assert (summary.is_edited, summary.created_at, summary.project_name) == (True, WHEN, "shop")
    task = RecallTask("the upgrade stops at two heads", project_dir="/srv/shop")
    [item] = (await crystal.memory.recall(task)).project_memories
    assert (item.root_cause, item.pitfalls) == ("Two heads.", ["Rebase"])
    assert item.related_note_ids == [summary.id]
    assert (
        await crystal.memory.recall(RecallTask("x", project_key="old:key"))
    ).project_key == "new:key"


async def test_a_retry_of_an_old_writeback_replays_its_receipt(crystal, old):
    await crystal.migrate()
    task = AgentTask("Fix it", project_dir="/srv/shop", source_agent="claude")

    async def write(summary):
        memory = Memory(summary, "fix", resolution=f"What to do when: {summary}")
        return await crystal.memory.write("auto", task, memory, source_run_key="run-1")

    retried = await write("The upgrade stops at two heads.")
    other = await write("Something else entirely was learnt in that run.")

    assert (await crystal.notes.get(retried.note_id)).title == "Alembic heads"
    assert other.decision == "created" and other.note_id != retried.note_id


async def test_a_second_run_adds_nothing_and_undoes_nothing(crystal, old):
    await crystal.migrate()
    [note] = (await crystal.notes.page(text="Alembic")).items
    await crystal.notes.update(note.id, {"title": "Mine now"})
    await crystal.forget(await crystal.would_forget(conversations=["gone"]))

    again = await crystal.migrate()

    assert not [kind for kind, counts in again.counts.items() if "taken over" in counts]
    assert {note.title for note in (await crystal.notes.page()).items} == {"Mine now", "An orphan"}


async def test_remote_models_arrive_switched_off_and_new_sources_stay_on(crystal, old):
    remote = {
        "provider": "openai",
        "baseURL": "http://localhost:11434",
        "model": "m",
        "apiKey": "k",
    }
    settings = {"llm": remote, "embedding": remote, "enabledSources": ["claude-code", "codex"]}
    (old / "config.json").write_text(json.dumps(settings), "utf-8-sig")

    done = await crystal.migrate()

    ours = crystal.config.load()
    assert (ours.llm.provider, ours.embedding.provider) == ("none", "local")
    assert "gemini" in ours.enabled_sources and "cursor" not in ours.enabled_sources
    assert "crystal config set llm.provider openai" in done.notices[0]
    await crystal.change_settings({"llm.provider": "openai"})
    llm = crystal.config.load().llm
    assert (llm.base_url, llm.model, llm.api_key) == ("https://api.openai.com", "m", "k")


async def test_a_local_ollama_stays_on(crystal, old):
    (old / "config.json").write_text(json.dumps({"llm": {"provider": "ollama", "model": "small"}}))

    await crystal.migrate()

    assert (crystal.config.load().llm.provider, crystal.config.load().llm.model) == (
        "ollama",
        "small",
    )


async def test_a_missing_or_damaged_database_is_named(crystal, tmp_path):
    with pytest.raises(InvalidInput, match="Name ChatCrystal's data folder"):
        await crystal.migrate()
    (tmp_path / "chatcrystal.db").write_bytes(b"garbage" * 100)
    with pytest.raises(InvalidInput, match="Cannot read"):
        await crystal.migrate(tmp_path)


def test_the_sample_folder_gives_its_right_values(cli, shared, tmp_path):
    folder = shutil.copytree(shared / "samples/chatcrystal-data", tmp_path / "old")

    counts = cli("migrate", folder)["counts"]

    taken = {kind: of_kind.get("taken over") for kind, of_kind in counts.items()}
    assert [taken[kind] for kind in ("conversations", "notes", "relations", "receipts")] == [
        5,
        8,
        2,
        4,
    ]
    notes = cli("notes", "list")["items"]
    assert sum(note["scope"] == "global" for note in notes) == 1
    assert sum(bool(note["root_cause"]) for note in notes) == 2
    assert cli("conversations", "--status", "filtered")["total"] == 1
    assert cli("search", "镜像体积")[0]["kind"] == "note"


def test_setup_offers_to_take_the_folder_over(cli, old):
    cli("setup", "--dry-run", "--no-ollama")
    assert cli("notes", "list")["total"] == 0

    done = cli("setup", "--yes", "--no-ollama")

    assert "3 notes were taken over from ChatCrystal." in done["next_steps"]
    assert cli("notes", "list")["total"] == 3
