"""A Pydantic AI model for each provider. Only the chosen provider's SDK is imported."""

from collections.abc import Mapping
from typing import Any

import httpx2
from pydantic_ai.messages import (
    ModelMessage,
    ModelResponse,
    TextPart,
    UserPromptPart,
)
from pydantic_ai.models import Model
from pydantic_ai.models.function import AgentInfo, FunctionModel
from pydantic_ai.profiles import InlineDefsJsonSchemaTransformer
from pydantic_ai.usage import RequestUsage

from crystal_mcp.config import Llm
from crystal_mcp.llm import claude, codex
from crystal_mcp.llm.command import Command
from crystal_mcp.llm.providers import PROVIDERS, api_url, is_ollama_cloud, model_name

# Stops an SDK from looking for a key in the environment. The connection signs each request.
NO_KEY = "unused"
# Ends the answer of a small model that repeats itself.
OLLAMA_OUTPUT_TOKENS = 4096
ANTHROPIC_OUTPUT_TOKENS = 8192
# Ollama's runner crashes on a grammar that repeats something 2,000 times or more.
OLLAMA_REPEATS = 2000


class _OllamaSchema(InlineDefsJsonSchemaTransformer):
    """Keeps the limits that Ollama can enforce. Validation still checks the others."""

    def transform(self, schema: dict[str, Any]) -> dict[str, Any]:
        for limit in ("maxLength", "maxItems"):
            if schema.get(limit, 0) >= OLLAMA_REPEATS:
                del schema[limit]
        return schema


def service_model(settings: Llm, client: httpx2.AsyncClient) -> Model:
    builders = {"openai": _openai, "anthropic": _anthropic, "google": _google}
    return builders[PROVIDERS[settings.provider].protocol](settings, client)


def command_model(settings: Llm, environ: Mapping[str, str]) -> Model:
    ask = {"claude": claude.ask, "codex": codex.ask}[settings.provider]

    async def answer(messages: list[ModelMessage], info: AgentInfo) -> ModelResponse:
        prompt = "".join(
            str(part.content) for part in messages[-1].parts if isinstance(part, UserPromptPart)
        )
        with Command(settings, environ) as command:
            reply = await ask(command, info.instructions or "", prompt)
        usage = RequestUsage(input_tokens=reply.input_tokens, output_tokens=reply.output_tokens)
        return ModelResponse([TextPart(reply.text)], usage=usage)

    return FunctionModel(answer, profile={"supports_json_schema_output": False})


def _openai(settings: Llm, client: httpx2.AsyncClient) -> Model:
    from openai import AsyncOpenAI
    from pydantic_ai.models.ollama import OllamaModel
    from pydantic_ai.models.openai import OpenAIChatModel
    from pydantic_ai.profiles.openai import OpenAIModelProfile
    from pydantic_ai.providers.azure import AzureProvider
    from pydantic_ai.providers.ollama import OllamaProvider
    from pydantic_ai.providers.openai import OpenAIProvider
    from pydantic_ai.providers.openai_compatible import OpenAICompatibleProvider

    sdk = AsyncOpenAI(
        base_url=api_url(settings), api_key=NO_KEY, http_client=client, max_retries=0, timeout=None
    )
    _ = sdk.chat.completions  # Imported on first use, which would be on the event loop.
    name = model_name(settings)
    match settings.provider:
        case "ollama":
            return OllamaModel(
                name,
                provider=OllamaProvider(openai_client=sdk),
                profile=OpenAIModelProfile(
                    json_schema_transformer=_OllamaSchema,
                    supports_json_schema_output=not is_ollama_cloud(settings),
                ),
                # Thinking would use up the small window.
                settings={
                    "max_tokens": OLLAMA_OUTPUT_TOKENS,
                    "extra_body": {"reasoning_effort": "none"},
                },
            )
        case "custom":
            plain = OpenAIModelProfile(
                supports_json_schema_output=False,
                supports_json_object_output=False,
                openai_chat_supports_multiple_system_messages=False,
            )
            provider = OpenAICompatibleProvider("custom", openai_client=sdk)
            return OpenAIChatModel(name, provider=provider, profile=plain)
        case "azure":
            # Azure's v1 API takes the plain client, which is what the provider builds for it.
            azure = AzureProvider(openai_client=sdk)  # type: ignore[call-overload]
            return OpenAIChatModel(name, provider=azure)
    return OpenAIChatModel(name, provider=OpenAIProvider(openai_client=sdk))


def _anthropic(settings: Llm, client: httpx2.AsyncClient) -> Model:
    from anthropic import AsyncAnthropic
    from pydantic_ai.models.anthropic import AnthropicModel
    from pydantic_ai.providers.anthropic import AnthropicProvider

    sdk = AsyncAnthropic(
        base_url=api_url(settings).removesuffix("/v1"),
        api_key=NO_KEY,
        http_client=client,
        max_retries=0,
        timeout=None,
        open_telemetry=False,
    )
    _ = sdk.beta.messages  # Imported on first use, which would be on the event loop.
    return AnthropicModel(
        model_name(settings),
        provider=AnthropicProvider(anthropic_client=sdk),
        settings={"max_tokens": ANTHROPIC_OUTPUT_TOKENS},
    )


def _google(settings: Llm, client: httpx2.AsyncClient) -> Model:
    from google.genai.client import Client, DebugConfig
    from google.genai.types import HttpOptions, HttpRetryOptions
    from pydantic_ai.models.google import GoogleModel
    from pydantic_ai.providers.google import GoogleProvider

    root, _, version = api_url(settings).rpartition("/")
    sdk = Client(
        vertexai=False,
        api_key=NO_KEY,
        debug_config=DebugConfig(client_mode=None),
        http_options=HttpOptions(
            base_url=root,
            api_version=version,
            httpx_async_client=client,
            retry_options=HttpRetryOptions(attempts=1),
        ),
    )
    return GoogleModel(model_name(settings), provider=GoogleProvider(client=sdk))
