"""Structured answers from the configured language model, and how much it can read at once."""

import asyncio
import math
import time
from collections.abc import Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING, Generic, TypeVar

import httpx2
from msgspec import Struct
from pydantic import BaseModel

from crystal_mcp.config import Llm
from crystal_mcp.errors import ModelError
from crystal_mcp.llm import failures
from crystal_mcp.llm.connection import connect, decode, guarded
from crystal_mcp.llm.providers import PROVIDERS, check_settings, model_name, ollama_url
from crystal_mcp.llm.usage import CHARS_PER_TOKEN, estimate

if TYPE_CHECKING:
    from crystal_mcp.llm.agents import Agents, Attempt

T = TypeVar("T", bound=BaseModel)

ATTEMPTS = 3
LEAST_ROOM = 300
# Ollama may be restarted with another window while we run.
WINDOW_SECONDS = 60
# Ollama cuts a prompt to its window, less a few tokens that it keeps free.
CUT_MARGIN = 8

ANSWER_TOKENS = 2048
SHRINK = 0.7


class Window:
    """A model's window in tokens, if it is known, and what prompts that did not fit have shown."""

    def __init__(self, size: int | None = None) -> None:
        self.size = size
        self._planned = size - min(ANSWER_TOKENS, size // 4) if size else math.inf
        self._prompt_tokens = self._planned

    def room(self, reserved_chars: int, sample: str) -> float:
        """How many characters like those of `sample` fit. Infinite while no limit is known."""
        free = self._prompt_tokens - reserved_chars / CHARS_PER_TOKEN
        return free * (len(sample) / estimate(sample) if sample else CHARS_PER_TOKEN)

    def shrink_below(self, prompt: str) -> None:
        # Measured from the prompt, so that calls which fail together shrink it only once.
        too_many = min(self._planned, estimate(prompt))
        self._prompt_tokens = min(self._prompt_tokens, too_many * SHRINK)


class _Loaded(Struct):
    name: str
    context_length: int | None = None


class _Running(Struct):
    models: list[_Loaded]


async def ollama_window(settings: Llm, client: httpx2.AsyncClient) -> int | None:
    """Ollama chooses the window as it loads a model. Its cloud models are never loaded."""
    model = model_name(settings)
    await client.post(ollama_url(settings, "generate"), json={"model": model, "stream": False})
    running = decode(settings, await client.get(ollama_url(settings, "ps")), _Running)
    names = (model.lower(), f"{model.lower()}:latest")
    return next((one.context_length for one in running.models if one.name.lower() in names), None)


@dataclass(frozen=True)
class Answer(Generic[T]):
    value: T
    tokens: int
    """Input plus output, over all attempts."""


class Chat:
    """One model, for many calls at once. Only coding clients are given `environ`."""

    def __init__(self, settings: Llm, environ: Mapping[str, str]) -> None:
        self._settings, self._environ = settings, environ
        self._client: httpx2.AsyncClient | None = None
        self._agents: Agents | None = None
        self._window = Window()
        self._window_expires = 0.0
        self._preparing = asyncio.Lock()

    async def room(self, reserved_chars: int, sample: str) -> int:
        """How many characters like `sample` fit beside the instructions and an answer."""
        await self._prepare()
        room = self._window.room(reserved_chars, sample)
        if room < LEAST_ROOM:
            advice = "Choose another llm.model, or a larger window (OLLAMA_CONTEXT_LENGTH)."
            raise failures.failure(self._settings, "has too small a window for this", advice)
        return int(min(room, self._settings.max_input_chars))

    async def ask(self, instructions: str, prompt: str, output: type[T]) -> Answer[T]:
        settings, agents = self._settings, await self._prepare()
        tokens, correction = 0, ""
        try:
            for _ in range(ATTEMPTS):
                # Each attempt is one message. Given a history that is too long, Ollama drops its
                # oldest message, the transcript, and the token count does not show it.
                async with guarded(settings, settings.timeout_seconds):
                    attempt = await agents.attempt(instructions, prompt + correction, output)
                tokens += attempt.tokens or estimate(instructions + prompt + attempt.text)
                self._check_whole(attempt)
                if attempt.value is not None:
                    return Answer(attempt.value, tokens)
                correction = (
                    f"\n\nYour last answer did not fit the schema ({attempt.violation}). "
                    "Answer again, with only the JSON object."
                )
            what = f"gave no answer that fits the schema in {ATTEMPTS} attempts"
            advice = "Try again, or choose a stronger llm.model."
            raise failures.failure(settings, what, advice, said=attempt.violation, passing=True)
        except ModelError as error:
            if isinstance(error, failures.PromptTooLong):
                self._window.shrink_below(instructions + prompt)
            error.tokens += tokens
            raise

    async def aclose(self) -> None:
        if self._client:
            await self._client.aclose()

    def _check_whole(self, attempt: "Attempt[T]") -> None:
        settings, size = self._settings, self._window.size
        ran_out = attempt.finish == "length"
        needed = attempt.tokens if ran_out else attempt.input_tokens
        if size and needed >= size - CUT_MARGIN:
            raise failures.too_long(settings, f"it holds {size} tokens")
        if ran_out:
            raise failures.cut_short(settings, "the model reached its output limit")
        if attempt.finish == "content_filter":
            raise failures.declined(settings)

    async def _prepare(self) -> "Agents":
        settings = self._settings
        async with self._preparing:
            if not self._agents:
                check_settings(settings)
                if PROVIDERS[settings.provider].protocol != "command":
                    self._client = self._client or connect(settings)
                self._agents = await asyncio.to_thread(self._load)
                self._window = Window(self._agents.window)
        is_stale = time.monotonic() >= self._window_expires
        if settings.provider == "ollama" and self._client and is_stale:
            async with guarded(settings, settings.timeout_seconds):
                size = await ollama_window(settings, self._client)
            if size != self._window.size:
                self._window = Window(size)
            self._window_expires = time.monotonic() + WINDOW_SECONDS
        return self._agents

    def _load(self) -> "Agents":
        """In a thread, since these imports take seconds."""
        from crystal_mcp.llm import agents, sdks

        if self._client:
            return agents.Agents(sdks.service_model(self._settings, self._client))
        return agents.Agents(sdks.command_model(self._settings, self._environ))
