"""Decides which of ChatCrystal's settings carry over. None that the user has set here changes."""

import json
from pathlib import Path

from crystal_mcp.config import Embedding, Llm, Settings
from crystal_mcp.llm.providers import PROVIDERS, is_local
from crystal_mcp.sources import all_sources
from crystal_mcp.text.values import as_text, dig

ITS_SOURCES = ("claude-code", "codex", "cursor", "trae", "copilot")


def carried_over(folder: Path, ours: Settings) -> tuple[dict[str, str | None], list[str]]:
    """The changes to make, and what to tell the user."""
    try:
        theirs = json.loads((folder / "config.json").read_bytes())
    except FileNotFoundError:
        return {}, []
    except (OSError, ValueError) as error:
        return {}, [f"ChatCrystal's config.json cannot be read ({error}), so no setting changed."]
    changes: dict[str, str | None] = {}
    notices = []

    provider, values, stays_here = _service(theirs, "llm")
    if provider and ours.llm == Llm():
        changes |= values | ({"llm.provider": provider} if stays_here else {})
        limit = dig(theirs, "llm", "maxInputChars")
        if isinstance(limit, int) and limit >= 1000:
            changes["llm.maxInputChars"] = str(limit)
        if not stays_here:
            notices.append(
                "The language model's settings are saved, but it is off, as it may be remote. "
                f"To turn it on: crystal config set llm.provider {provider}"
            )

    provider, values, stays_here = _service(theirs, "embedding")
    if provider and ours.embedding == Embedding():
        if stays_here:
            changes |= values | {"embedding.provider": provider}
        else:
            notices.append(
                f"The built-in embedder takes the place of {provider}, which may be remote. "
                "`crystal config set embedding.provider` chooses another."
            )

    enabled = dig(theirs, "enabledSources")
    if isinstance(enabled, list) and ours.enabled_sources is None:
        off = [name for name in ITS_SOURCES if name not in enabled]
        names = [source.name for source in all_sources() if source.name not in off]
        changes |= {"enabledSources": ",".join(names)} if off else {}
    return changes, notices


def _service(theirs: object, section: str) -> tuple[str | None, dict[str, str | None], bool]:
    """The provider, its other settings, and whether text given to it stays on this machine."""
    provider = PROVIDERS.get(as_text(dig(theirs, section, "provider")))
    if not provider:
        return None, {}, False
    url, model, key = (
        as_text(dig(theirs, section, name)) for name in ("baseURL", "model", "apiKey")
    )
    # ChatCrystal keeps Ollama's address when the provider changes.
    if provider.name != "ollama" and url == PROVIDERS["ollama"].base_url:
        url = ""
    # The address is spelled out, so that the key can go to no other.
    saved = {"baseURL": url or provider.base_url, "model": model, "apiKey": key}
    # Any other service on this machine may be a proxy for a remote one.
    local = provider.name == "ollama" and is_local(
        Llm(provider="ollama", base_url=url, model=model)
    )
    return provider.name, {f"{section}.{name}": text for name, text in saved.items() if text}, local
