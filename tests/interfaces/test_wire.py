"""The core's plain names become ChatCrystal's on the wire, and come back."""

import json

from crystal_mcp.interfaces import wire
from crystal_mcp.interfaces.rest import openapi
from crystal_mcp.models import Page, Status
from crystal_mcp.models.notes import Note
from tests.helpers.summarizing import create


async def test_results_have_the_old_names_on_the_wire_only(crystal):
    await create(crystal, "Kiln", tags=["clay", "heat"])
    status, page = await crystal.status(), await crystal.notes.page()
    sent_status, sent_page = json.loads(wire.encode([status, page]))

    assert (sent_status["stats"]["totalNotes"], sent_status["isSeeded"]) == (1, False)
    assert sent_status["sources"][0]["displayName"] == "Claude Code"
    assert sent_page["items"][0]["tags_csv"] == "clay,heat"
    assert json.loads(sent_page["items"][0]["raw_llm_response"])["title"] == "Kiln"
    assert not hasattr(page.items[0], "tags_csv")
    assert wire.incoming(sent_status, Status) == status
    assert wire.incoming(sent_page, Page[Note]) == page


def test_every_listed_class_is_a_result_and_is_described_as_sent():
    schemas = openapi.description()["components"]["schemas"]
    for kind, names in wire.RENAMED.items():
        assert set(names.values()) <= set(schemas[kind]["properties"])
    for kind, added in wire.ADDED.items():
        assert set(added) <= set(schemas[kind]["required"])
