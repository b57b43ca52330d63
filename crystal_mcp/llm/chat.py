"""Structured answers from the configured language model."""

import asyncio
import time
from collections.abc import Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING, Generic, TypeVar

import httpx2
from pydantic import BaseModel

from crystal_mcp.config import Llm
from crystal_mcp.errors import ModelError
from crystal_mcp.llm import failures
from crystal_mcp.llm.connection import connect, guarded
from crystal_mcp.llm.providers import PROVIDERS, check_settings
from crystal_mcp.llm.usage import estimate
from crystal_mcp.llm.window import Window, ollama_window

if TYPE_CHECKING:
    from crystal_mcp.llm.agents import Agents, Attempt

T = TypeVar("T", bound=BaseModel)

ATTEMPTS = 3
LEAST_ROOM = 300
# Ollama may be restarted with another window while we run.
WINDOW_SECONDS = 60
# Ollama cuts a prompt to its window, less a few tokens that it keeps free.
CUT_MARGIN = 8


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
