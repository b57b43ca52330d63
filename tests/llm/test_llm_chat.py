import asyncio
import json
import logging
import subprocess
import sys
import time
import traceback
from contextlib import aclosing
from email.utils import formatdate

import pytest
from pydantic import BaseModel, Field

from crystal_mcp.config import Embedding, Llm
from crystal_mcp.errors import ModelError
from crystal_mcp.llm.chat import Answer, Chat
from crystal_mcp.llm.providers import PROVIDERS, api_url, is_local
from tests.helpers.fake_models import CHAT_MODELS, KEY, FakeModels, Fault

every_provider = pytest.mark.parametrize("provider", CHAT_MODELS)


class Note(BaseModel):
    title: str = Field(max_length=20)


@pytest.fixture
async def chat_with(fake_models):
    fake_models.answer = lambda prompt, schema: {"title": "连接池 pool"}
    chats = []

    def start(provider, **changes):
        chats.append(Chat(Llm(**fake_models.settings(provider, **changes)), {}))
        return chats[-1]

    yield start
    for chat in chats:
        await chat.aclose()


async def ask(chat, prompt="The pool leaked."):
    return await chat.ask("Write a note.", prompt, Note)


async def failure_of(chat, *prompt):
    with pytest.raises(ModelError) as caught:
        await ask(chat, *prompt)
    return caught.value


@pytest.mark.parametrize(
    ("provider", "path", "header"),
    [
        ("ollama", "/v1/chat/completions", "authorization"),
        ("openai", "/v1/chat/completions", "authorization"),
        ("custom", "/v1/chat/completions", "authorization"),
        ("azure", "/openai/v1/chat/completions", "api-key"),
        ("anthropic", "/v1/messages", "x-api-key"),
        ("google", "/v1beta/models/gemini-flash-latest:generateContent", "x-goog-api-key"),
    ],
)
async def test_each_provider_answers(chat_with, fake_models, provider, path, header):
    assert await ask(chat_with(provider)) == Answer(Note(title="连接池 pool"), 120)
    [request] = fake_models.requests
    assert request.path == path
    assert [name for name, value in request.headers.items() if KEY in value] == [header]
    assert "Write a note." in request.prompt and "The pool leaked." in request.prompt
    assert list(request.schema["properties"]) == ["title"]


@every_provider
@pytest.mark.parametrize(
    ("fault", "cause", "passing"),
    [
        (401, "refused the key.*llm.apiKey", False),
        (Fault(404, "No such model"), "does not have the model.*llm.model", False),
        (Fault(200, "Upstream is off"), r"HTTP 200 from http://\S+: Upstream is off\)", False),
        (429, "rate limit", True),
        (500, "failed.*HTTP 500", True),
        ("garbage", "cannot be read", True),
        (Fault(200, body='{"msg": "Top up"}'), r"cannot be read .HTTP 200 from \S+: Top up", True),
        ("cut", "cut short", True),
        ("length", "cut short.*output limit", True),
    ],
)
async def test_a_fault_is_named_and_not_retried(
    chat_with, fake_models, provider, fault, cause, passing
):
    chat = chat_with(provider)
    fake_models.faults.append(fault)
    with pytest.raises(ModelError, match=cause) as caught:
        await ask(chat)
    assert (caught.value.passing, caught.value.tokens) == (passing, 120 * (fault == "length"))
    assert len(fake_models.requests) == 1
    assert (await ask(chat)).value.title


@every_provider
async def test_a_silent_service_times_out(chat_with, fake_models, provider):
    fake_models.faults.append("hang")
    error = await failure_of(chat_with(provider, timeout_seconds=0.3))
    assert error.passing and "within 0.3 s" in str(error)


@every_provider
async def test_a_stopped_service_is_named(chat_with, provider):
    with FakeModels() as stopped:
        chat = chat_with(provider, base_url=stopped.url)
    error = await failure_of(chat)
    assert error.passing and f"cannot be reached at {stopped.url}" in str(error)


async def test_the_wait_comes_from_seconds_a_date_or_googles_body(chat_with, fake_models):
    chat = chat_with("google")
    waits = ["7", formatdate(time.time() + 90, usegmt=True), "soon", "inf"]
    fake_models.faults += [Fault(429, headers={"Retry-After": wait}) for wait in waits]
    fake_models.faults.append(Fault(429, body='{"error": {"details": [{"retryDelay": "12s"}]}}'))
    found = [(await failure_of(chat)).wait for _ in range(5)]
    assert found == [7, pytest.approx(80, abs=10), None, None, 12]


async def test_refusals_are_told_apart_by_their_text(chat_with, fake_models):
    fake_models.faults += [Fault(400, "API key not valid."), Fault(429, "insufficient_quota")]
    assert "refused the key" in str(await failure_of(chat_with("google")))
    assert not (await failure_of(chat_with("openai"))).passing


@pytest.mark.parametrize(
    ("provider", "status", "error", "cause"),
    [
        ("anthropic", 429, {"error_code": "enforced_spend_limit_reached"}, "no credit"),
        (
            "anthropic",
            400,
            {"message": "You have reached your specified API usage limits."},
            "no credit",
        ),
        ("openai", 429, {"code": "project_spend_limit_exceeded"}, "no credit"),
        ("azure", 400, {"code": "content_filter"}, "declined this text"),
    ],
)
async def test_a_spending_limit_or_a_filter_is_named_and_not_waited_out(
    chat_with, fake_models, provider, status, error, cause
):
    fake_models.faults.append(Fault(status, body=json.dumps({"error": error})))
    failure = await failure_of(chat_with(provider))
    assert cause in str(failure) and not failure.passing


@every_provider
async def test_a_wrong_path_is_not_taken_for_a_missing_model(chat_with, fake_models, provider):
    error = str(await failure_of(chat_with(provider, base_url=f"{fake_models.url}/wrong/v1")))
    if provider != "ollama":  # the stand-in answers its question for the window at any path
        assert f"HTTP 404 from {fake_models.url}/wrong/v1/" in error
    assert "no such API" in error and "404 page not found" in error and "llm.baseURL" in error


@pytest.mark.parametrize(
    ("fault", "cause"),
    [
        (Fault(403, "Country, region, or territory not supported"), "not serve your region"),
        (Fault(400, "User location is not supported for the API use."), "not serve your region"),
        (Fault(403, "Your API key was reported as leaked"), "refused the key"),
        (Fault(403, "Request not allowed"), "denied access"),
        (Fault(403, body="<html><title>Blocked</title>token</html>"), r"denied.*: Blocked\)"),
        (Fault(404, body="<!DOCTYPE html><p>Browse our models</p>"), "no such API"),
        (Fault(404, "No route /v1beta/models/gemini-flash-latest:generateContent"), "no such API"),
        (Fault(404, "No endpoints found for gemini-flash-latest."), "does not have the model"),
        (Fault(200, body='{"error": "Unexpected endpoint or method."}'), "no such API"),
        (Fault(200, body='{"error": {"code": 429, "message": "Slow down"}}'), "rate limit.*Slow"),
    ],
)
async def test_a_status_alone_does_not_decide_the_cause(chat_with, fake_models, fault, cause):
    fake_models.faults.append(fault)
    with pytest.raises(ModelError, match=cause):
        await ask(chat_with("google"))


async def test_a_socks_proxy_is_used_and_an_unknown_kind_is_named(monkeypatch):
    async def proxy(reader, writer):
        # No login, then connected, then the service's own refusal.
        for reply in (
            b"\5\0",
            b"\5\0\0\1" + bytes(6),
            b"HTTP/1.1 401 No\r\ncontent-length: 0\r\n\r\n",
        ):
            await reader.read(1 << 16)
            writer.write(reply)
        await reader.read()
        writer.close()

    async def failure_through(scheme):
        monkeypatch.setenv(
            "ALL_PROXY", f"{scheme}://127.0.0.1:{server.sockets[0].getsockname()[1]}"
        )
        settings = Llm(provider="custom", base_url="http://models.invalid", model="any")
        async with aclosing(Chat(settings, {})) as chat:
            return str(await failure_of(chat))

    async with await asyncio.start_server(proxy, "127.0.0.1", 0) as server:
        assert "refused the key" in await failure_through("socks5")
        assert "ALL_PROXY" in await failure_through("socks")


def test_each_default_model_is_one_that_its_makers_sdk_lists():
    from anthropic.types import Model
    from openai.types import ChatModel, EmbeddingModel
    from pydantic_ai.embeddings.google import GoogleEmbeddingModelName

    assert f"'{PROVIDERS['anthropic'].chat_model}'" in str(Model)
    assert f"'{PROVIDERS['openai'].chat_model}'" in str(ChatModel)
    assert f"'{PROVIDERS['openai'].embedding_model}'" in str(EmbeddingModel)
    assert f"'{PROVIDERS['google'].embedding_model}'" in str(GoogleEmbeddingModelName)


@every_provider
async def test_a_schema_violation_gets_three_attempts(chat_with, fake_models, provider):
    chat = chat_with(provider)
    answers = iter(["Sure!", {"title": "x" * 21}, {"title": "ok"}, {}, {}, {}])
    fake_models.answer = lambda prompt, schema: next(answers)
    assert await ask(chat) == Answer(Note(title="ok"), 360)
    assert "title: String should have at most 20" in fake_models.requests[-1].prompt
    error = await failure_of(chat)
    assert (error.passing, error.tokens, len(fake_models.requests)) == (True, 360, 6)
    assert "title: Field required" in str(error)


async def test_a_compatible_service_needs_only_chat_completions(chat_with, fake_models):
    chat = chat_with("custom", api_key="")
    fake_models.answer = lambda prompt, schema: 'Here:\n```json\n{"title": "ok"}\n```'
    assert (await ask(chat)).value.title == "ok"
    [request] = fake_models.requests
    assert set(request.body) <= {"model", "messages", "stream"}
    assert [message["role"] for message in request.body["messages"]] == ["system", "user"]
    assert "authorization" not in request.headers


@every_provider
@pytest.mark.parametrize("status", [200, 401])
async def test_an_echoed_key_is_never_shown(chat_with, fake_models, caplog, provider, status):
    caplog.set_level(logging.DEBUG)
    fake_models.faults.append(Fault(status, f"Incorrect key {KEY}, or {KEY[:12]}*****605a"))
    error = await failure_of(chat_with(provider))
    assert KEY[:12] not in "".join(traceback.format_exception(error)) + caplog.text


@every_provider
async def test_a_redirect_is_not_followed(chat_with, fake_models, provider):
    with FakeModels() as other:
        fake_models.faults.append(Fault(307, headers={"Location": other.url + "/v1/messages"}))
        assert "redirected" in str(await failure_of(chat_with(provider)))
    assert not other.requests


@every_provider
async def test_the_projects_variables_are_ignored(chat_with, fake_models, monkeypatch, provider):
    with FakeModels() as other:
        for vendor in ("OPENAI", "AZURE_OPENAI", "ANTHROPIC", "GOOGLE", "GOOGLE_GEMINI", "OLLAMA"):
            for name in ("API_KEY", "AUTH_TOKEN", "ORG_ID", "PROJECT_ID"):
                monkeypatch.setenv(f"{vendor}_{name}", "from-project")
            monkeypatch.setenv(f"{vendor}_CUSTOM_HEADERS", "X-Token: from-project")
            monkeypatch.setenv(f"{vendor}_BASE_URL", other.url)
        monkeypatch.setenv("HTTP_PROXY", other.url)
        monkeypatch.setenv("GOOGLE_GENAI_USE_VERTEXAI", "true")
        await ask(chat_with(provider))
    [request] = fake_models.requests
    assert "from-project" not in str(request)


@pytest.mark.parametrize(
    ("provider", "changes", "key"),
    [
        ("openai", {"api_key": ""}, "llm.apiKey"),
        ("openai", {"api_key": "two\nlines"}, "llm.apiKey"),
        ("azure", {"base_url": ""}, "llm.baseURL"),
        ("custom", {"base_url": "localhost:port"}, "llm.baseURL"),
        ("custom", {"model": ""}, "llm.model"),
    ],
)
async def test_a_missing_setting_is_named(chat_with, provider, changes, key):
    error = await failure_of(chat_with(provider, **changes))
    assert f"crystal config set {key}" in str(error) and not error.passing


async def test_no_provider_is_a_missing_setting():
    assert "llm.provider" in str(await failure_of(Chat(Llm(), {})))


async def test_prompts_that_ollama_cut_shrink_the_room_once(chat_with, fake_models):
    chat = chat_with("ollama")
    fake_models.window = fake_models.input_tokens = 4096
    before = await chat.room(0, "abc")
    errors = await asyncio.gather(*(failure_of(chat, "x" * before) for _ in range(4)))
    assert {(error.passing, error.tokens) for error in errors} == {(True, 4116)}
    assert before * 0.6 < await chat.room(0, "abc") < before * 0.8
    with pytest.raises(ModelError, match="too small a window"):
        await chat.room(before, "abc")


async def test_a_service_that_refuses_the_length_shrinks_the_room(chat_with, fake_models):
    chat = chat_with("custom", max_input_chars=9000)
    assert await chat.room(500, "abc") == 9000
    fake_models.faults.append(Fault(400, "This model's maximum context length is 2048 tokens."))
    assert (await failure_of(chat, "x" * 9000)).passing
    assert await chat.room(500, "abc") < 7000


async def test_a_hosted_models_known_window_limits_the_room(chat_with):
    assert await chat_with("openai").room(500, "abc") == 32_000
    assert await chat_with("openai", model="gpt-4").room(500, "abc") < 3 * 8192


async def test_concurrent_calls_get_their_own_answers(chat_with, fake_models):
    chat = chat_with("openai")
    fake_models.answer = lambda prompt, schema: {"title": prompt.split()[-1]}
    answers = await asyncio.gather(*(ask(chat, str(number)) for number in range(20)))
    assert answers == [Answer(Note(title=str(number)), 120) for number in range(20)]


def test_only_the_chosen_sdk_is_loaded_and_only_when_needed(fake_models):
    program = f"""
import asyncio, sys
from crystal_mcp.config import Llm
from crystal_mcp.llm import chat, embeddings
heavy = {{"pydantic_ai", "openai", "anthropic", "google.genai"}}
model = chat.Chat(Llm(**{fake_models.settings("openai")}), {{}})
print(sorted(heavy & set(sys.modules)))
asyncio.run(model.room(0, ""))
print(sorted(heavy & set(sys.modules)))
"""
    printed = subprocess.check_output([sys.executable, "-c", program], text=True)
    assert printed.splitlines() == ["[]", "['openai', 'pydantic_ai']"]


@pytest.mark.parametrize(
    ("service", "local"),
    [
        (Llm(provider="ollama"), True),
        (Llm(provider="ollama", model="gpt-oss:120b-cloud"), False),
        (Llm(provider="custom", base_url="http://[::1]:8080/v1"), True),
        (Llm(provider="custom", base_url="http://localhost.example.com"), False),
        (Llm(provider="claude"), False),
        (Embedding(), True),
        (Embedding(provider="openai"), False),
    ],
)
def test_local_means_that_text_stays_here(service, local):
    assert is_local(service) is local


@pytest.mark.parametrize("path", ["", "/", "/openai", "/openai/v1/"])
def test_an_address_may_leave_out_the_api_path(path):
    service = Llm(provider="azure", base_url="https://example.com" + path)
    assert api_url(service) == "https://example.com/openai/v1"
