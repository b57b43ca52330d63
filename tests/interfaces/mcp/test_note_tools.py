"""The MCP tools for notes, as a client sees them."""

import json

import pytest
from fastmcp import Client
from mcp.types import Implementation

from crystal_mcp.interfaces.mcp.app import create as create_server
from tests.helpers.summarizing import NOTE, create, debugging

NOTE_FIELDS = """id conversation_id title summary key_conclusions code_snippets raw_llm_response
    is_edited embedding_status project_key scope source_type source_agent task_kind outcome_type
    error_signatures files_touched created_at updated_at project_name tags tags_csv project_dir"""
RELATION_FIELDS = """id source_note_id target_note_id relation_type confidence description
    created_by created_at source_title target_title"""


@pytest.fixture
async def client(crystal):
    async with Client(create_server(crystal)) as client:
        yield client


async def call(client, tool, **arguments):
    text = (await client.call_tool(tool, arguments)).content[0].text
    assert len(text.encode()) < 16_000
    return json.loads(text)


async def test_results_have_the_contracts_shapes(crystal, client):
    first, second = await create(crystal, **NOTE), await create(crystal, "Other")
    note = await call(client, "get_note", id=first)
    assert note.keys() >= set(NOTE_FIELDS.split())
    assert json.loads(note["raw_llm_response"])["root_cause"] == NOTE["root_cause"]
    page = await call(client, "list_notes", tag="postgres")
    assert page == {"items": [note], "total": 1, "offset": 0, "limit": 20}
    link = await call(client, "link_notes", source=first, relation_type="EXTENDS", target=second)
    assert list(link) == RELATION_FIELDS.split()
    assert await call(client, "get_relations", noteId=second) == [link]
    assert await call(client, "get_relations", noteId=99) == []
    changed = await call(client, "update_note", id=first, changes={"title": "New"}, retired=True)
    assert (changed["title"], changed["retired"]) == ("New", True)
    missing = await client.call_tool("get_note", {"id": 99}, raise_on_error=False)
    assert missing.is_error and "no note 99" in missing.content[0].text


@pytest.mark.parametrize("letter", ["x", "😀", "\x01"])
async def test_the_largest_notes_still_fit(crystal, client, letter):
    texts = [f"{n}{letter * 300}" for n in range(20)]
    for text in texts:
        tags = [text[:60] for text in texts]
        id = await create(crystal, text[:200], summary=text * 30, tags=tags, pitfalls=texts)
        if id > 1:
            await crystal.notes.link(1, id, "EXTENDS", letter * 1000)
    assert json.loads((await call(client, "get_note", id=1))["raw_llm_response"]) == {}
    assert len((await call(client, "list_notes"))["items"]) == 20
    assert await call(client, "get_relations", noteId=1)


async def test_with_no_model_the_agent_writes_the_note(crystal, client, home):
    session = debugging(home)
    for turn in range(50):
        session.user(f"{turn} {'字' * 2000}").reply("好")
    await crystal.import_conversations()
    assert [item["id"] for item in (await call(client, "summarize"))["items"]] == [session.id]
    transcript = (await call(client, "summarize", id=session.id))["transcript"]
    assert "Why does checkout time out?" in transcript and "## Turn 51" in transcript
    written = NOTE | {"code_snippets": [{"code": "made_up()"}]}
    notes = [await call(client, "summarize", id=session.id, note=written) for _ in range(2)]
    assert [(note["id"], note["code_snippets"]) for note in notes] == [(1, [])] * 2
    assert (await call(client, "search_knowledge", query="checkout"))[0]["note_id"] == 1


@pytest.mark.parametrize(
    ("name", "given", "agent"),
    [("codex-mcp-client", None, "codex"), ("claude-code", "trae", "trae"), ("x", None, "unknown")],
)
async def test_a_memory_is_the_clients_unless_it_names_an_agent(crystal, home, name, given, agent):
    task = {"goal": "Stop the leak", "project_dir": str(home), "source_agent": given}
    memory = {
        "summary": "Connections leaked whenever a request timed out.",
        "outcome_type": "fix",
        "resolution": "Return them in a finally block.",
    }
    info = Implementation(name=name, version="1")
    async with Client(create_server(crystal), client_info=info) as client:
        receipt = await call(client, "write_task_memory", mode="manual", task=task, memory=memory)

    assert (await crystal.notes.get(receipt["note_id"])).source_agent == agent
