"""Tries the configured models, so that a wrong setting shows now and not in the queue."""

import asyncio
from collections.abc import Awaitable
from contextlib import aclosing

from pydantic import BaseModel

from crystal_mcp.config import Config
from crystal_mcp.errors import ModelError
from crystal_mcp.llm.chat import Chat
from crystal_mcp.models import Connected, ModelCheck
from crystal_mcp.search.embedding.embedder import Embedder


class _Ready(BaseModel):
    ready: bool


async def run(config: Config, embedder: Embedder) -> ModelCheck:
    settings = config.load()

    async def chat() -> str:
        if settings.llm.provider == "none":
            raise ModelError("No language model is set. Search and recall need none.")
        async with aclosing(Chat(settings.llm, config.environ)) as model:
            await model.ask("Answer the question.", "Are you ready?", _Ready)
        return "It gives structured answers."

    async def embed() -> str:
        return f"It gives vectors of {await embedder.try_out()} dimensions."

    llm, embedding = await asyncio.gather(_outcome(chat()), _outcome(embed()))
    used = (llm, settings.llm), (embedding, settings.embedding)
    error = next((o.error for o, service in used if o.error and service.provider != "none"), None)
    return ModelCheck(not error, llm.response, error, llm=llm, embedding=embedding)


async def _outcome(attempt: Awaitable[str]) -> Connected:
    try:
        return Connected(True, await attempt)
    except ModelError as error:
        return Connected(False, error=str(error))
