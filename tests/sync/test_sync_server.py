"""What PostgreSQL itself enforces, tried in SQL, and what a client makes of its rows."""

import json

import pytest

from crystal_mcp.errors import InvalidInput
from crystal_mcp.interfaces.demo.transcripts import ClaudeSession
from crystal_mcp.models.sync import SyncError
from crystal_mcp.projects import identify
from tests.helpers.postgres import MEMBERS, forget, id_of, repository, settle, share, titles, write

ADD = """INSERT INTO crystal.entries (kind, owner, subject, part, project, body)
    VALUES (%s, %s, %s, %s, %s, %s) RETURNING author"""
TOKEN = "ghp_" + "aB3dE5fG7hJ9kL1mN2pQ4rS6tU8vW0xYz1C3"


def revision(title, clock=1, **state):
    state = {"source_type": "manual-note", "source_agent": "a", "at": 1, "created_at": 1} | state
    written = {"clock": clock, "reason": "created", "written_at": 1}
    return json.dumps(written | {"content": {"title": title}, "state": state})


@pytest.fixture
async def laptop(machine, shop, home):
    """A member with a team note and a private one. The other member shares both projects."""
    laptop, other, diary = await machine("dev1"), await machine("dev2"), repository(home, "diary")
    await write(laptop, shop, "for the team")
    await write(laptop, diary, "for nobody else")
    await share(laptop, shop, "team")
    await share(laptop, diary, "private")
    for project in shop, diary:
        await share(other, project, "team")
    return laptop


def place_of(database, title):
    select = "SELECT subject, project FROM crystal.entries WHERE strpos(body, %s) > 0"
    return database.sql("admin", select, [title])[0]


async def test_a_member_reads_their_own_rows_and_the_teams(laptop, database):
    assert "for the team" in database.text("dev2")
    assert "for nobody else" in database.text("dev1")
    assert "for nobody else" not in database.text("dev2")
    assert database.sql("dev2", "SELECT DISTINCT member FROM crystal.choices") == [("dev2",)]


@pytest.mark.parametrize(
    ("role", "statement"),
    [
        ("outsider", "SELECT * FROM crystal.entries"),
        ("outsider", "SELECT crystal.choose('p', 'p', 'team', false)"),
        (
            "dev2",
            "INSERT INTO crystal.entries (kind, subject, author) VALUES ('note', 'n', 'dev1')",
        ),
        (
            "dev2",
            "INSERT INTO crystal.entries (kind, subject, reader) VALUES ('note', 'n', 'dev1')",
        ),
        ("dev2", "UPDATE crystal.entries SET author = 'dev1'"),
        ("dev2", "UPDATE crystal.entries SET reader = ''"),
        ("dev2", "DELETE FROM crystal.entries"),
        ("dev2", "UPDATE crystal.choices SET audience = 'team'"),
        ("dev2", "SET ROLE dev1"),
        ("dev2", "SET row_security = off; SELECT * FROM crystal.entries"),
    ],
)
async def test_postgresql_refuses(database, role, statement):
    from psycopg.errors import InsufficientPrivilege

    with pytest.raises(InsufficientPrivilege):
        database.sql(role, statement)


async def test_a_member_cannot_write_or_erase_as_another(laptop, database):
    (shared, shop), (private, diary) = (place_of(database, t) for t in ("the team", "nobody else"))
    body = revision("forged", 9)
    assert database.sql("dev2", ADD, ("note", "dev1", "new", "r", shop, body)) == []
    assert database.sql("dev2", ADD, ("note", "dev1", private, "r", diary, body)) == []
    assert database.sql("dev2", ADD, ("conversation", "dev1", shared, "0", shop, "")) == []
    for kind, subject in ("forgotten note", shared), ("withdrawn", shop):
        assert database.sql("dev2", ADD, (kind, "dev1", subject, "dev1", "", "")) == [("dev2",)]
    await laptop.sync.now()
    assert titles(laptop) == ["for nobody else", "for the team"]
    assert "for the team" in database.text("dev2")

    assert database.sql("dev2", ADD, ("note", "dev1", shared, "r", shop, body)) == [("dev2",)]
    await laptop.sync.now()
    assert (await laptop.notes.get(id_of(laptop, "forged"))).author == "dev1, dev2"


async def test_the_server_drops_what_was_forgotten_or_unshared(laptop, database):
    (shared, shop), (private, diary) = (place_of(database, t) for t in ("the team", "nobody else"))
    await forget(laptop, id_of(laptop, "for the team"))
    await laptop.sync.unshare("diary")
    await laptop.sync.now()
    for subject, project in (shared, shop), (private, diary):
        late = "note", "dev1", subject, "r", project, revision("back again", 2)
        assert database.sql("dev1", ADD, late) == []


async def test_a_transaction_that_commits_late_is_not_missed(laptop, machine, database, shop):
    reader = await machine("dev2")
    with database.connect("dev1") as slow:
        slow.execute(ADD, ("note", "dev1", "n", "r", identify(str(shop)).key, revision("late")))
        await write(laptop, shop, "prompt")
        await settle(laptop, reader)
        assert titles(reader) == ["for the team", "prompt"]
    await reader.sync.now()
    assert titles(reader) == ["for the team", "late", "prompt"]


async def test_pulled_rows_are_validated_and_redacted(laptop, database, shop):
    bodies = [
        "not JSON",
        "[" * 5000,
        revision(""),
        revision("x" * 300_000),
        revision("a bad clock", 2**70),
        revision("a bad time", at=10**18),
        revision("a bad type", source_type="<b>"),
        revision("bad edits", edited="{"),
        revision(f"key {TOKEN}", branch=TOKEN, edited='["__class__"]', cwd="/etc"),
    ]
    key = identify(str(shop)).key
    for number, body in enumerate(bodies):
        database.sql("dev2", ADD, ("note", "dev2", f"n{number}", "r", key, body))
    database.sql("dev2", ADD, ("note", "dev2", "n@dev1", "r", key, revision("a bad id")))
    await laptop.sync.now()
    assert (await laptop.sync.status()).rejected == len(bodies)
    *_, title = titles(laptop)
    note = await laptop.notes.get(id_of(laptop, title))
    assert title.startswith("key [REDACTED") and TOKEN not in str(note)
    assert (note.is_edited, note.project_dir, len(titles(laptop))) == (False, None, 3)


async def test_an_older_client_is_told_to_upgrade(laptop, database, shop):
    database.sql("keeper", "UPDATE crystal.about SET version = version + 1")
    await write(laptop, shop, "held back")
    for attempt in laptop.sync.now, lambda: laptop.sync.init(database.url("keeper")):
        with pytest.raises(SyncError, match="Upgrade crystal"):
            await attempt()
    assert "held back" not in database.text()


async def test_connecting_says_what_is_missing_and_saves_nothing(cluster, crystal):
    database = cluster.new_database()
    with pytest.raises(SyncError, match="crystal sync init"):
        await crystal.sync.connect(database.url("dev1"))
    with pytest.raises(InvalidInput, match="no role 'public'"):
        await crystal.sync.init(database.url("keeper"), ["public"])
    await crystal.sync.init(database.url("keeper"))
    with pytest.raises(SyncError, match="--member dev1"):
        await crystal.sync.connect(database.url("dev1"))
    assert await crystal.sync.status() is None
    await crystal.sync.init(database.url("keeper"), MEMBERS)
    await crystal.sync.connect(database.url("dev1"))
    assert (await crystal.sync.status()).address.startswith("dev1@127.0.0.1")


async def test_a_member_cannot_erase_anothers_conversation(laptop, database, shop, home):
    session = ClaudeSession(home, cwd=shop).user("A question").reply("An answer")
    await laptop.import_conversations()
    key = identify(str(shop)).key
    database.sql("dev2", ADD, ("note", "dev2", session.id, "r", key, revision("same id")))
    database.sql("dev2", ADD, ("forgotten conversation", "dev2", session.id, "", "", ""))
    assert "forgotten conversation" not in database.text("dev1")
    # Nor does the client rely on the server for that.
    database.sql("admin", "UPDATE crystal.entries SET reader = '' WHERE kind ^@ 'forgotten'")
    await laptop.sync.now()
    assert (await laptop.conversations()).total == 1
    assert (await laptop.sync.status()).rejected == 1


async def test_a_teammate_cannot_tie_a_note_to_ones_folders_or_conversations(
    laptop, machine, database
):
    shared, shop = place_of(database, "the team")
    body = json.loads(
        revision("edited", 9, edited='["title"]', cwd="/etc", conversation_uid="session")
    )
    body["content"]["evidence"] = [{"conversation_id": "session", "position": 0, "quote": "said"}]
    database.sql("dev2", ADD, ("note", "dev1", shared, "r", shop, json.dumps(body)))
    # So that the edit arrives first, as it may once a project is shared again.
    database.sql("admin", "UPDATE crystal.entries SET reader = reader WHERE author = 'dev1'")
    desktop = await machine("dev1")
    note = await desktop.notes.get(id_of(desktop, "edited"))
    assert (note.evidence, note.conversation_id) == ([], None) and note.project_dir != "/etc"


async def test_another_host_is_never_spoken_to_in_plain_text_unasked(crystal, database):
    named = database.url("dev1").replace("127.0.0.1", "db.invalid") + "?hostaddr=127.0.0.1"
    with pytest.raises(SyncError, match="sslmode=disable"):
        await crystal.sync.connect(named)
    await crystal.sync.connect(named + "&sslmode=disable")
    assert await crystal.sync.status()
