"""One try at a structured answer, through Pydantic AI."""

from dataclasses import dataclass
from typing import Any, Generic, TypeVar

import pydantic_ai
from pydantic import BaseModel, ValidationError
from pydantic_ai import Agent, NativeOutput, PromptedOutput, capture_run_messages
from pydantic_ai.exceptions import UnexpectedModelBehavior
from pydantic_ai.messages import ModelResponse
from pydantic_ai.models import Model

from crystal_mcp.llm.connection import causes

pydantic_ai.BANNER_ENABLED = False

T = TypeVar("T", bound=BaseModel)

VIOLATIONS_NAMED = 5


@dataclass(frozen=True)
class Attempt(Generic[T]):
    value: T | None
    violation: str
    """What was wrong with the model's answer, if it gave no valid one."""
    text: str
    finish: str | None
    input_tokens: int
    tokens: int


class Agents:
    """A model, with an agent kept for each shape of answer."""

    def __init__(self, model: Model) -> None:
        self._model = model
        self.window = model.context_window
        self._agents: dict[type, Agent[Any, Any]] = {}

    async def attempt(self, instructions: str, prompt: str, output: type[T]) -> Attempt[T]:
        value, violation = None, ""
        with capture_run_messages() as messages:
            try:
                value = (await self._agent(output).run(prompt, instructions=instructions)).output
            except UnexpectedModelBehavior as error:
                # Google's SDK takes any JSON object for a reply, with nothing in it.
                replies = [one for one in messages if isinstance(one, ModelResponse)]
                if not any(reply.parts or reply.finish_reason for reply in replies):
                    raise
                violation = _violation(error)
        reply = next(message for message in messages if isinstance(message, ModelResponse))
        usage, text = reply.usage, reply.text or ""
        return Attempt(
            value, violation, text, reply.finish_reason, usage.input_tokens, usage.total_tokens
        )

    def _agent(self, output: type[T]) -> Agent[Any, Any]:
        if output not in self._agents:
            # Never the default tool mode, which models without tools refuse.
            is_native = self._model.profile.get("supports_json_schema_output")
            mode = NativeOutput(output) if is_native else PromptedOutput(output)
            self._agents[output] = Agent(self._model, output_type=mode, name="crystal", retries=0)
        return self._agents[output]


def _violation(error: Exception) -> str:
    for cause in causes(error):
        if isinstance(cause, ValidationError):
            return "; ".join(
                f"{'.'.join(map(str, one['loc'])) or 'answer'}: {one['msg']}"
                for one in cause.errors()[:VIOLATIONS_NAMED]
            )
    return "no JSON object"
