"""Settings that setup proposes, from what it finds on this machine."""

import os
from collections.abc import Mapping
from urllib.parse import urlsplit

from crystal_mcp.config import Config, Llm
from crystal_mcp.llm.providers import PROVIDERS, is_local, is_ollama_cloud, ollama_url
from crystal_mcp.sources import enabled_sources

OLLAMA = PROVIDERS["ollama"]
PROBE_SECONDS = 1


def source_folders(config: Config) -> dict[str, str]:
    """Those that a variable moved, since most clients start the server without it."""
    bare = dict(enabled_sources(Config(config.folder, {})))
    return {
        f"sourceFolders.{source.name}": os.pathsep.join(map(str, places))
        for source, places in enabled_sources(config)
        if source in bare and [place.absolute() for place in places] != bare[source]
    }


async def ollama(config: Config) -> dict[str, str]:
    """For a chat model that Ollama runs on this machine, if no language model is chosen yet."""
    import httpx2

    address = _ollama_address(config.environ)
    service = Llm(provider="ollama", base_url=address)
    if config.load().llm.provider != "none" or not address or not is_local(service):
        return {}
    try:
        async with httpx2.AsyncClient(timeout=PROBE_SECONDS, trust_env=False) as client:
            listed = (await client.get(ollama_url(service, "tags"))).json()["models"]
            names = [model["name"] for model in listed if not model.get("remote_host")]
            for name in sorted(names, key=lambda name: name != OLLAMA.chat_model):
                shown = await client.post(ollama_url(service, "show"), json={"model": name})
                chats = "completion" in shown.json().get("capabilities", ())
                if chats and not is_ollama_cloud(Llm(provider="ollama", model=name)):
                    return {"llm.provider": "ollama", "llm.baseURL": address, "llm.model": name}
    except (httpx2.HTTPError, ValueError, LookupError, TypeError, AttributeError):
        return {}  # nothing is there, or something else is
    return {}


def _ollama_address(environ: Mapping[str, str]) -> str:
    """OLLAMA_HOST may lack the scheme or the port, or name every interface."""
    host = environ.get("OLLAMA_HOST", "").strip() or OLLAMA.base_url
    try:
        url = urlsplit(host if "://" in host else f"http://{host}")
        name = "localhost" if url.hostname in (None, "0.0.0.0", "::") else url.hostname or ""
        port = url.port or urlsplit(OLLAMA.base_url).port
    except ValueError:
        return ""
    return f"{url.scheme}://{f'[{name}]' if ':' in name else name}:{port}"
