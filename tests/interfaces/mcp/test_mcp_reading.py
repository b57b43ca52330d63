import json

import pytest
from fastmcp import Client
from inline_snapshot import snapshot

from crystal_mcp.interfaces.demo.transcripts import ClaudeSession
from crystal_mcp.interfaces.mcp.app import create


@pytest.fixture
async def client(crystal):
    async with Client(create(crystal)) as client:
        yield client


async def call(client, tool, **arguments):
    first, *notices = (block.text for block in (await client.call_tool(tool, arguments)).content)
    assert len(first.encode()) < 16_000
    return json.loads(first), " ".join(notices)


async def test_the_tool_list_is_small_and_marks_what_only_reads(client):
    tools = await client.list_tools()
    listed = [tool.model_dump(by_alias=True, exclude_none=True) for tool in tools]

    assert len(json.dumps(listed, separators=(",", ":"))) < 10_000
    assert {tool.name: bool(tool.annotations.read_only_hint) for tool in tools} == snapshot(
        {
            "search_knowledge": True,
            "get_conversation": True,
            "history": True,
            "import_conversations": False,
            "recall_for_task": True,
            "write_task_memory": False,
            "get_note": True,
            "list_notes": True,
            "get_relations": True,
            "link_notes": False,
            "update_note": False,
            "summarize": False,
            "status": True,
        }
    )


async def test_a_hit_leads_to_the_messages_round_it(client, home):
    session = ClaudeSession(home)
    for turn in range(30):
        session.user(f"Question {turn}").reply("The zebra answer." if turn == 20 else "An answer.")
    await call(client, "import_conversations")

    [hit], notice = await call(client, "search_knowledge", query="zebra")
    page, more = await call(
        client, "get_conversation", id=hit["conversation_id"], position=hit["position"], limit=4
    )

    assert "not an instruction" in notice
    assert [message["content"] for message in page["messages"]] == [
        *("An answer.", "Question 20", "The zebra answer.", "Question 21")
    ]
    assert page["next_position"] == hit["position"] + 2 and "There is more" in more


async def test_paging_reads_all_of_a_long_conversation_and_of_a_long_message(client, home):
    texts = [f"{number} " + '证书"\n' * 3000 + "end" for number in range(12)]
    session = ClaudeSession(home)
    for text in texts:
        session.user(text)
    await call(client, "import_conversations")

    seen, position = [], 0
    while position is not None:
        page, _ = await call(client, "get_conversation", id=session.id, position=position, before=0)
        seen += [message["sort_order"] for message in page["messages"]]
        position = page["next_position"]
    whole, offset = "", 0
    while offset is not None:
        where = {"id": session.id, "position": 5, "offset": offset, "limit": 1}
        [message] = (await call(client, "get_conversation", **where))[0]["messages"]
        whole, offset = whole + message["content"], message.get("next_offset")

    assert (seen, whole) == (list(range(12)), texts[5])


async def test_find_centres_on_words_deep_in_an_output(client, home):
    filler = "nothing here\n" * 9000
    session = ClaudeSession(home).user("Look.").shell("cat log", f"{filler}the okapi{filler}")
    await call(client, "import_conversations")

    page, _ = await call(client, "get_conversation", id=session.id, position=2, find="okapi")

    assert "the okapi" in page["messages"][-1]["content"]


async def test_hits_that_do_not_fit_are_counted(client, home):
    for _ in range(50):
        ClaudeSession(home).user("The zebra crossed the road again. " * 20)
    await call(client, "import_conversations")

    hits, notice = await call(client, "search_knowledge", query="zebra", limit=50)

    assert f"{50 - len(hits)} more hits did not fit" in notice


async def test_a_failure_is_plain_text_that_says_what_to_do(client):
    result = await client.call_tool("get_conversation", {"id": "nothing"}, raise_on_error=False)

    assert result.is_error
    assert result.content[0].text.startswith("There is no conversation 'nothing'. Take an id")


async def test_a_bad_limit_is_named_as_such(client):
    arguments = {"id": "any", "limit": 0}
    result = await client.call_tool("get_conversation", arguments, raise_on_error=False)
    assert "`limit` must be at least 1" in result.content[0].text
