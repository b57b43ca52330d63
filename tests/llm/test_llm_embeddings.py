import json
from contextlib import aclosing

import pytest

from crystal_mcp.config import Embedding
from crystal_mcp.errors import ModelError
from crystal_mcp.llm import embeddings
from tests.helpers.fake_models import Fault, word_vector

every_provider = pytest.mark.parametrize(
    "provider", ["ollama", "openai", "google", "azure", "custom"]
)


async def embed(server, provider, texts=("pool", "leak"), query=False, model="embedder"):
    settings = Embedding(**server.settings(provider, model=model))
    async with aclosing(embeddings.RemoteModel(settings)) as remote:
        return await remote.embed(texts, query=query)


@every_provider
async def test_each_provider_embeds_in_order_and_in_batches(fake_models, provider):
    texts = [f"note {number}" for number in range(130)]
    vectors, tokens = await embed(fake_models, provider, texts)
    assert vectors == list(map(word_vector, texts))
    assert tokens >= 200
    assert [len(request.texts) for request in fake_models.requests] == [100, 30]


async def test_a_query_is_marked_for_models_that_care(fake_models):
    await embed(fake_models, "google", ["pool"], query=True)
    await embed(fake_models, "ollama", ["pool"], query=True, model="")
    await embed(fake_models, "google", ["pool"], query=True, model="gemini-embedding-2")
    google, nomic, newer = fake_models.requests
    assert newer.texts == ["task: search result | query: pool"]
    assert "taskType" not in newer.body["requests"][0]
    assert google.body["requests"][0]["taskType"] == "RETRIEVAL_QUERY"
    assert nomic.texts == ["search_query: pool"]


@every_provider
@pytest.mark.parametrize(
    ("fault", "cause", "passing"),
    [
        (401, "embedding.apiKey", False),
        (Fault(404, "No such model"), "does not have the model embedder", False),
        (429, "rate limit", True),
        (500, "HTTP 500", True),
        ("garbage", "cannot be read", True),
        ("cut", "cut short", True),
        (Fault(403, "You are not allowed to generate embeddings from this model"), "chat", False),
    ],
)
async def test_a_fault_is_named(fake_models, provider, fault, cause, passing):
    fake_models.faults.append(fault)
    with pytest.raises(ModelError, match=cause) as caught:
        await embed(fake_models, provider)
    assert caught.value.passing is passing


@every_provider
async def test_a_silent_service_times_out(fake_models, monkeypatch, provider):
    monkeypatch.setattr(embeddings, "TIMEOUT_SECONDS", 0.1)
    fake_models.faults.append("hang")
    with pytest.raises(ModelError, match="did not answer"):
        await embed(fake_models, provider)


@pytest.mark.parametrize(
    "vectors",
    [[[1]], [[1], [1, 2]], [[], []], [[1], [float("nan")]], [[1], [1e300]], [[1], [None]]],
)
async def test_unusable_vectors_are_rejected(fake_models, vectors):
    body = json.dumps({"data": [{"embedding": vector} for vector in vectors]})
    fake_models.faults.append(Fault(200, body=body))
    with pytest.raises(ModelError, match="cannot be read"):
        await embed(fake_models, "custom")
