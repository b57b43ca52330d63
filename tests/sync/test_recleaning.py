"""What earlier redaction rules let through is taken off the server after an upgrade."""

from crystal_mcp.interfaces.demo.transcripts import ClaudeSession
from tests.helpers.earlier_rules import as_if_upgraded, earlier_rules
from tests.helpers.everyday_secrets import invented
from tests.helpers.postgres import id_of, memory_of, settle, share, write
from tests.helpers.traces import traces

SECRET = invented("mixed", 0)
COMMAND = f"DBPASS={SECRET} alembic upgrade head"


async def test_a_note_loses_its_secret_on_the_server_and_for_a_teammate(database, machine, shop):
    owner, teammate = await machine("dev1"), await machine("dev2")
    with earlier_rules():
        await write(owner, shop, "Migrating", summary=COMMAND)
        await share(owner, shop, "team")
        await share(teammate, shop, "team")
        await settle(owner, teammate)
        await teammate.notes.update(id_of(teammate, "Migrating"), {"resolution": "Run it twice"})
        await settle(teammate, owner)
    assert database.text().count(SECRET) >= 2

    await as_if_upgraded(owner)
    await settle(owner, teammate)
    await teammate.scrub()
    assert SECRET not in database.text()
    assert not traces(owner, SECRET) and not traces(teammate, SECRET)
    assert "alembic upgrade head" in str(memory_of(teammate))


async def test_so_does_a_conversation(database, machine, home, shop):
    laptop = await machine("dev1")
    with earlier_rules():
        ClaudeSession(home, cwd=str(shop)).user(COMMAND)
        await laptop.import_conversations()
        await share(laptop, shop, "private", conversations=True)
    assert SECRET in database.text()

    await as_if_upgraded(laptop)
    await laptop.sync.now()
    assert SECRET not in database.text() and "alembic upgrade head" in database.text()
