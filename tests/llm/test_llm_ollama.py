from contextlib import aclosing
from typing import Annotated, Literal

import pytest
from pydantic import BaseModel, Field

from crystal_mcp.config import Embedding, Llm
from crystal_mcp.errors import ModelError
from crystal_mcp.llm.chat import Chat
from crystal_mcp.llm.embeddings import RemoteModel
from tests.helpers.ollama import WINDOW


class Note(BaseModel):
    title: str = Field(min_length=1, max_length=30)
    tags: list[Annotated[str, Field(max_length=12)]] = Field(max_length=2)
    # A limit that Ollama cannot compile, on a list that stays empty.
    logs: list[Annotated[str, Field(max_length=4000)]] = Field(max_length=0)
    outcome: Literal["fix", "decision"]


async def test_a_real_model_keeps_to_a_bounded_schema(ollama):
    async with aclosing(Chat(Llm(**ollama), {})) as chat:
        answer = await chat.ask("Write a note.", "We fixed the leak by closing the pool.", Note)
    assert 0 < len(answer.value.title) <= 30
    assert 20 < answer.tokens < 200


async def test_room_follows_the_loaded_window(ollama):
    async with aclosing(Chat(Llm(**ollama), {})) as chat:
        english = await chat.room(600, "The pool was exhausted. " * 20)
        chinese = await chat.room(600, "连接池已经耗尽。" * 20)
    assert WINDOW < english < 3 * WINDOW
    assert chinese < WINDOW * 0.75


async def test_a_missing_model_says_how_to_pull_it(ollama):
    async with aclosing(Chat(Llm(**ollama | {"model": "absent"}), {})) as chat:
        with pytest.raises(ModelError, match="ollama pull absent"):
            await chat.room(0, "")


async def test_a_chat_model_is_named_as_the_reason_for_no_embeddings(ollama):
    async with aclosing(RemoteModel(Embedding(**ollama))) as model:
        with pytest.raises(ModelError, match="is a chat model") as caught:
            await model.embed(["pool"], query=False)
    assert not caught.value.passing
