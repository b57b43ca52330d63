"""What differs between providers, as data, and what a setting left empty stands for."""

from dataclasses import dataclass
from ipaddress import ip_address
from typing import Literal
from urllib.parse import urlsplit

from crystal_mcp.config import Embedding, Llm
from crystal_mcp.errors import ModelError

Service = Llm | Embedding


@dataclass(frozen=True)
class Provider:
    name: str
    display_name: str
    protocol: Literal["openai", "anthropic", "google", "command"] = "openai"
    supports_embedding: bool = True
    requires_api_key: bool = True
    requires_base_url: bool = False
    base_url: str = ""
    chat_model: str = ""
    embedding_model: str = ""
    api_path: str = "/v1"
    """Where the API is, when the address names only a host."""
    key_header: str = "authorization"
    missing_model_advice: str = "Correct {section}.model, or check {section}.baseURL."


PROVIDERS = {
    provider.name: provider
    for provider in (
        Provider(
            "ollama",
            "Ollama",
            requires_api_key=False,
            base_url="http://localhost:11434",
            chat_model="qwen2.5:7b",
            embedding_model="nomic-embed-text",
            missing_model_advice="Run `ollama pull {model}`, or correct {section}.model.",
        ),
        Provider(
            "openai",
            "OpenAI",
            base_url="https://api.openai.com",
            chat_model="gpt-5.6-luna",
            embedding_model="text-embedding-3-small",
        ),
        Provider(
            "anthropic",
            "Anthropic",
            protocol="anthropic",
            supports_embedding=False,
            base_url="https://api.anthropic.com",
            chat_model="claude-haiku-4-5",
            key_header="x-api-key",
        ),
        Provider(
            "google",
            "Google AI",
            protocol="google",
            base_url="https://generativelanguage.googleapis.com",
            chat_model="gemini-flash-latest",
            embedding_model="gemini-embedding-001",
            api_path="/v1beta",
            key_header="x-goog-api-key",
        ),
        Provider(
            "azure",
            "Azure OpenAI",
            requires_base_url=True,
            api_path="/openai/v1",
            key_header="api-key",
            missing_model_advice="Set {section}.model to the name of a deployment.",
        ),
        Provider(
            "custom", "OpenAI-compatible service", requires_api_key=False, requires_base_url=True
        ),
        Provider(
            "claude", "Claude Code", "command", supports_embedding=False, requires_api_key=False
        ),
        Provider("codex", "Codex", "command", supports_embedding=False, requires_api_key=False),
    )
}


def section(service: Service) -> str:
    return "llm" if isinstance(service, Llm) else "embedding"


def model_name(service: Service) -> str:
    provider = PROVIDERS[service.provider]
    default = provider.chat_model if isinstance(service, Llm) else provider.embedding_model
    return service.model or default


def label(service: Service) -> str:
    """A name that identifies the model. Where users name models, the name alone is not enough."""
    name = f"{service.provider}:{model_name(service)}"
    if PROVIDERS[service.provider].requires_base_url and is_web_address(service.base_url):
        return f"{name}@{urlsplit(service.base_url).netloc}"
    return name


def api_url(service: Service) -> str:
    provider = PROVIDERS[service.provider]
    address = (service.base_url or provider.base_url).rstrip("/")
    path = urlsplit(address).path
    if provider.api_path.startswith(path + "/"):
        return address.removesuffix(path) + provider.api_path
    return address


def ollama_url(service: Service, endpoint: str) -> str:
    """An address in Ollama's own API, which reports more than its OpenAI-compatible one."""
    return f"{api_url(service).removesuffix('/v1')}/api/{endpoint}"


def is_ollama_cloud(service: Service) -> bool:
    """A local Ollama passes these models' requests on, and no schema is enforced for them."""
    return service.provider == "ollama" and (
        service.model.endswith((":cloud", "-cloud"))
        or urlsplit(service.base_url).hostname == "ollama.com"
    )


def is_local(service: Service) -> bool:
    """Whether text given to this service stays on this machine, as far as its address tells."""
    provider = PROVIDERS.get(service.provider)
    if provider is None:
        return True
    try:
        if provider.protocol == "command" or is_ollama_cloud(service):
            return False
        host = urlsplit(api_url(service)).hostname or ""
        return host == "localhost" or ip_address(host).is_loopback
    except ValueError:
        return False


def check_settings(service: Service) -> None:
    """Name the first setting that is missing or cannot work."""

    def refuse(problem: str, key: str) -> ModelError:
        return ModelError(f"{problem}. Run `crystal config set {section(service)}.{key} VALUE`.")

    provider = PROVIDERS.get(service.provider)
    if provider is None:
        raise refuse("No provider is chosen", "provider")
    if provider.protocol == "command":
        return
    if provider.requires_base_url and not service.base_url:
        raise refuse(f"{provider.display_name} needs an address", "baseURL")
    if not is_web_address(service.base_url or provider.base_url):
        raise refuse("The address must look like https://host/path, with no key in it", "baseURL")
    if provider.requires_api_key and not service.api_key:
        raise refuse(f"{provider.display_name} needs a key", "apiKey")
    if not all("!" <= character <= "~" for character in service.api_key):
        raise refuse("The key holds a space or another character that no key has", "apiKey")
    if not model_name(service):
        raise refuse(f"{provider.display_name} needs the name of a model", "model")


def is_web_address(address: str) -> bool:
    try:
        url = urlsplit(address)
        has_place = url.scheme in ("http", "https") and bool(url.hostname) and url.port != 0
    except ValueError:
        return False
    return has_place and address.isprintable() and not (url.username or url.password or url.query)
