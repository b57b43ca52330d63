"""Each interface filters scripted runs, and marks an abandoned branch."""

import json

import pytest
from fastmcp import Client

from crystal_mcp.interfaces.demo.transcripts import ClaudeSession, CodexSession
from crystal_mcp.interfaces.mcp.app import create
from tests.helpers.served import served

pytestmark = pytest.mark.anyio


@pytest.fixture
def typed(home):
    CodexSession(home, source="exec").user("Check the backup")
    session = ClaudeSession(home).user("Delete the zeppelin").reply("Deleted.")
    session.last = None
    return session.user("Check the backup").reply("It is whole.").id


def test_the_command_line(cli, typed):
    cli("import")
    assert [hit["scripted"] for hit in cli("search", "backup")] == [False, True]
    assert [hit["conversation_id"] for hit in cli("search", "backup", "--runs", "typed")] == [typed]
    assert "typed, scripted" in cli("conversations", "--runs", "robots", fails=True).stderr
    assert not cli("show", typed)["messages"][0]["abandoned"]
    assert cli("show", typed, "--at", 0)["messages"][0]["abandoned"]


async def test_mcp(crystal, typed):
    await crystal.import_conversations()
    async with Client(create(crystal)) as client:

        async def call(tool, **arguments):
            return json.loads((await client.call_tool(tool, arguments)).content[0].text)

        [run] = await call("search_knowledge", query="backup", runs="scripted")
        [hit] = await call("search_knowledge", query="zeppelin")
        opened = await call("get_conversation", id=typed, position=hit["position"])
        assert run["scripted"] and hit["abandoned"] and opened["messages"][0]["abandoned"]
        assert len((await call("get_conversation", id=typed))["messages"]) == 2


async def test_rest_and_the_dashboard(crystal, typed):
    await crystal.import_conversations()
    async with served(crystal) as (http, _):
        hits = (await http.get("/api/search?q=backup&runs=typed")).json()["data"]
        assert [hit["conversation_id"] for hit in hits] == [typed]
        assert "Abandoned branch" in (await http.get("/search?q=zeppelin")).text
        assert "Abandoned branch" in (await http.get(f"/conversations/{typed}?at=0")).text
        assert "Deleted." not in (await http.get(f"/conversations/{typed}")).text
