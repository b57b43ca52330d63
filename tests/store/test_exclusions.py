import pytest

from crystal_mcp.errors import NotFound
from crystal_mcp.interfaces.demo.transcripts import ClaudeSession


async def test_what_is_stored_is_hidden_for_as_long_as_it_is_excluded(crystal, home):
    session = ClaudeSession(home, cwd="/home/dev/clients/bank").user("Zebra plans.")
    await crystal.import_conversations()
    assert (await crystal.search("zebra")).hits
    saved = crystal.config.draft({})

    crystal.config.save(crystal.config.draft({"excludedProjects": "/home/dev/clients"}))

    assert not (await crystal.search("zebra")).hits
    assert not (await crystal.conversations()).items
    with pytest.raises(NotFound):
        await crystal.conversation(session.id)

    crystal.config.save(saved)

    assert (await crystal.search("zebra")).hits
