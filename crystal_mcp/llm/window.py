"""How much text a model can read at once."""

import math

import httpx2
from msgspec import Struct

from crystal_mcp.config import Llm
from crystal_mcp.llm.connection import decode
from crystal_mcp.llm.providers import model_name, ollama_url
from crystal_mcp.llm.usage import CHARS_PER_TOKEN, estimate

ANSWER_TOKENS = 2048
SHRINK = 0.7


class Window:
    """A model's window in tokens, if it is known, and what prompts that did not fit have shown."""

    def __init__(self, size: int | None = None) -> None:
        self.size = size
        self._planned = size - min(ANSWER_TOKENS, size // 4) if size else math.inf
        self._prompt_tokens = self._planned

    def room(self, reserved_chars: int, sample: str) -> float:
        """In characters like those of `sample`. Infinite while no limit is known."""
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
