"""A scripted note writer, and the short ways to put it to work."""

import pytest

from crystal_mcp.extract.summaries import runner
from crystal_mcp.interfaces.demo.transcripts import ClaudeSession
from tests.helpers.fake_models import KEY

NOTE = {
    "title": "Checkout times out",
    "summary": "The checkout request timed out under load.",
    "outcome_type": "fix",
    "root_cause": "A missing index.",
    "key_conclusions": ["Add the index"],
    "tags": ["Postgres"],
}
REVERT = "Revert that, the real cause was the pooler"


def write_note(prompt, schema):
    if "links" in schema["properties"]:
        return {"links": []}
    corrected = {"root_cause": "The pooler.", "key_conclusions": ["Resize the pooler"]}
    return {"worth_keeping": True, **NOTE, **(corrected if REVERT in prompt else {})}


@pytest.fixture
def model(fake_models, monkeypatch):
    """The language model of this process and of those that it starts."""
    fake_models.answer = write_note
    variables = {"PROVIDER": "custom", "BASE_URL": fake_models.url, "MODEL": "m", "API_KEY": KEY}
    for name, value in variables.items():
        monkeypatch.setenv(f"CRYSTAL_LLM_{name}", value)
    monkeypatch.setenv("CRYSTAL_EMBEDDING_PROVIDER", "none")
    monkeypatch.setattr(runner, "FIRST_WAIT_SECONDS", 0.001)
    monkeypatch.setattr(runner, "LOOK_SECONDS", 0.01)
    return fake_models


def debugging(home, writer=ClaudeSession, **options):
    session = writer(home, **options).user("Why does checkout time out?")
    return session.reply("The orders table lacks an index: CREATE INDEX ON orders (user_id);")


async def summarize_all(crystal):
    """Import, summarize whatever needs it, and give the queue."""
    await crystal.import_conversations()
    await crystal.summaries.request_all()
    return await drained(crystal)


async def drained(crystal):
    await crystal.summaries.drain()
    return await crystal.summaries.queue()


async def notes_of(crystal):
    return (await crystal.notes.page(limit=100)).items


async def create(crystal, title, **fields):
    return (await crystal.notes.create({"title": title, **fields}, None)).id
