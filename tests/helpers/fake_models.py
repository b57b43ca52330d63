"""A loopback server that speaks each provider's wire format, for chat and embeddings."""

import json
import re
import threading
import zlib
from collections import deque
from contextlib import suppress
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

KEY = "sk-test-4f9a1c77d2e8b3605a"
DIMENSIONS = 32
INPUT_TOKENS, OUTPUT_TOKENS = 100, 20
CHAT_MODELS = {
    "ollama": "qwen2.5:7b",
    "openai": "gpt-5.6-luna",
    "anthropic": "claude-haiku-4-5",
    "google": "gemini-flash-latest",
    "azure": "my-deployment",
    "custom": "plain-model",
}


@dataclass
class Request:
    path: str
    headers: dict
    body: dict
    prompt: str = ""
    """The instructions and the user's text."""
    schema: dict = field(default_factory=dict)
    texts: list = field(default_factory=list)
    """What was to be embedded."""


@dataclass
class Fault:
    """An HTTP error in the provider's own shape, or with `body` as it is."""

    status: int
    message: str = "Something went wrong"
    headers: dict = field(default_factory=dict)
    body: str | None = None


def word_vector(text):
    """Texts that share words get close vectors."""
    vector = [0.01] * DIMENSIONS
    for word in re.findall(r"\w+", text.lower()):
        vector[zlib.crc32(word.encode()) % DIMENSIONS] += 1
    return vector


class FakeModels(ThreadingHTTPServer):
    """Set `answer(prompt, schema)`, which returns a dict or raw text, and `vector(text)`.

    Each chat or embedding request takes the next of `faults`: a `Fault`, a status, "hang",
    "garbage", "cut" (the connection drops), "length" (the output limit) or None (no fault).
    """

    request_queue_size = 64

    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.answer = lambda prompt, schema: {}
        self.vector = word_vector
        self.faults = deque()
        self.requests = []
        self.loaded, self.window = "", 32_768
        self.input_tokens = INPUT_TOKENS
        self.stopped = threading.Event()

    def __enter__(self):
        threading.Thread(target=self.serve_forever, args=[0.005], daemon=True).start()
        return self

    def __exit__(self, *_):
        self.stopped.set()
        self.shutdown()
        self.server_close()

    def settings(self, provider, **changes):
        """Arguments for `config.Llm` or `config.Embedding`."""
        usual = {"base_url": self.url, "model": CHAT_MODELS[provider], "api_key": KEY}
        return {"provider": provider, **usual, **changes}


@pytest.fixture
def fake_models():
    with FakeModels() as server:
        yield server


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def log_message(self, *_):
        pass

    def handle(self):
        with suppress(ConnectionError):
            super().handle()

    def do_GET(self):
        self._send({"models": [{"name": self.server.loaded, "context_length": self.server.window}]})

    def do_POST(self):
        server, path = self.server, self.path.partition("?")[0]
        body = json.loads(self.rfile.read(int(self.headers["content-length"])))
        if path == "/api/generate":
            server.loaded = body["model"]
            self._send({"model": body["model"], "done": True, "done_reason": "load"})
        elif path == "/api/show":
            is_chat = body["model"] == CHAT_MODELS["ollama"]
            self._send({"capabilities": ["completion" if is_chat else "embedding"]})
        else:
            self._serve_model(path, body)

    def _serve_model(self, path, body):
        server = self.server
        route = next(
            (pair for pattern, pair in ROUTES.items() if re.fullmatch(pattern, path)), None
        )
        if not route:
            self._send("404 page not found", 404)
            return
        read, reply = route
        headers = {name.lower(): value for name, value in self.headers.items()}
        request = Request(path, headers, body, **read(body))
        server.requests.append(request)
        match fault := server.faults.popleft() if server.faults else None:
            case "hang":
                server.stopped.wait()
                self.close_connection = True
            case "garbage":
                self._send("<html>Welcome to the hotel network</html>")
            case int():
                self._send(_error(path, Fault(fault)), fault)
            case Fault():
                self._send(fault.body or _error(path, fault), fault.status, fault.headers)
            case _:
                self._send(reply(server, request, fault == "length"), cut=fault == "cut")

    def _send(self, content, status=200, headers=None, cut=False):
        kind = "application/json"
        if isinstance(content, list):
            kind = "text/event-stream"
            content = "".join(f"event: {e['type']}\ndata: {json.dumps(e)}\n\n" for e in content)
        data = (content if isinstance(content, str) else json.dumps(content)).encode()
        self.send_response(status)
        for header in {
            "Content-Type": kind,
            "Content-Length": len(data),
            **(headers or {}),
        }.items():
            self.send_header(*header)
        self.end_headers()
        self.wfile.write(data[: len(data) // 2] if cut else data)
        self.close_connection = cut


def _error(path, fault):
    if path.endswith("/messages"):
        return {"type": "error", "error": {"type": "api_error", "message": fault.message}}
    if path.startswith("/v1beta"):
        return {"error": {"code": fault.status, "message": fault.message, "status": "UNKNOWN"}}
    return {"error": {"message": fault.message, "type": "api_error", "param": None, "code": None}}


def _text(content):
    if isinstance(content, list):
        return "\n".join(map(_text, content))
    if isinstance(content, dict):
        return _text(content.get("text") or content.get("content") or content.get("parts"))
    return content or ""


def _chat_fields(contents, schema):
    prompt = _text(contents)
    # Without a schema mode, the schema is a line of the instructions.
    if not schema and (line := re.search(r'^\{.*"properties".*\}$', prompt, re.M)):
        schema = json.loads(line[0])
    return {"prompt": prompt, "schema": schema or {}}


def _answer(server, request, ran_out):
    answer = server.answer(request.prompt, request.schema)
    text = answer if isinstance(answer, str) else json.dumps(answer, ensure_ascii=False)
    return text[: len(text) // 2] if ran_out else text


def _read_openai(body):
    schema = body.get("response_format", {}).get("json_schema", {}).get("schema")
    return _chat_fields(body["messages"], schema)


def _openai(server, request, ran_out):
    message = {"role": "assistant", "content": _answer(server, request, ran_out)}
    return {
        "id": "chatcmpl-1",
        "object": "chat.completion",
        "created": 1_790_000_000,
        "model": request.body["model"],
        "choices": [
            {"index": 0, "message": message, "finish_reason": "length" if ran_out else "stop"}
        ],
        "usage": {
            "prompt_tokens": server.input_tokens,
            "completion_tokens": OUTPUT_TOKENS,
            "total_tokens": server.input_tokens + OUTPUT_TOKENS,
        },
    }


def _read_anthropic(body):
    schema = body.get("output_config", {}).get("format", {}).get("schema")
    return _chat_fields([body.get("system"), body["messages"]], schema)


def _anthropic(server, request, ran_out):
    text = _answer(server, request, ran_out)
    stop = {"stop_reason": "max_tokens" if ran_out else "end_turn", "stop_sequence": None}
    usage = {"input_tokens": server.input_tokens, "output_tokens": OUTPUT_TOKENS}
    start = {"id": "msg_1", "type": "message", "role": "assistant", "model": request.body["model"]}
    if not request.body.get("stream"):
        return {**start, **stop, "content": [{"type": "text", "text": text}], "usage": usage}
    return [
        {"type": "message_start", "message": {**start, "content": [], "usage": usage}},
        {"type": "content_block_start", "index": 0, "content_block": {"type": "text", "text": ""}},
        {"type": "content_block_delta", "index": 0, "delta": {"type": "text_delta", "text": text}},
        {"type": "content_block_stop", "index": 0},
        {"type": "message_delta", "delta": stop, "usage": usage},
        {"type": "message_stop"},
    ]


def _read_google(body):
    schema = body.get("generationConfig", {}).get("responseJsonSchema")
    return _chat_fields([body.get("systemInstruction"), body["contents"]], schema)


def _google(server, request, ran_out):
    content = {"role": "model", "parts": [{"text": _answer(server, request, ran_out)}]}
    return {
        "candidates": [{"content": content, "finishReason": "MAX_TOKENS" if ran_out else "STOP"}],
        "usageMetadata": {
            "promptTokenCount": server.input_tokens,
            "candidatesTokenCount": OUTPUT_TOKENS,
            "totalTokenCount": server.input_tokens + OUTPUT_TOKENS,
        },
        "modelVersion": CHAT_MODELS["google"],
    }


def _openai_vectors(server, request, _):
    data = [
        {"object": "embedding", "index": index, "embedding": server.vector(text)}
        for index, text in enumerate(request.texts)
    ]
    usage = {"prompt_tokens": server.input_tokens, "total_tokens": server.input_tokens}
    return {"object": "list", "data": data, "model": request.body["model"], "usage": usage}


def _google_vectors(server, request, _):
    return {"embeddings": [{"values": server.vector(text)} for text in request.texts]}


ROUTES = {
    "(/openai)?/v1/chat/completions": (_read_openai, _openai),
    "/v1/messages": (_read_anthropic, _anthropic),
    "/v1beta/models/[^/]+:generateContent": (_read_google, _google),
    "(/openai)?/v1/embeddings": (lambda body: {"texts": body["input"]}, _openai_vectors),
    "/v1beta/models/[^/]+:batchEmbedContents": (
        lambda body: {"texts": list(map(_text, body["requests"]))},
        _google_vectors,
    ),
}
