"""Shows and changes settings, with the checks that need the store or the sources."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

import msgspec

from crystal_mcp import status
from crystal_mcp.config import VARIABLES, Config, Embedding, Llm, Settings
from crystal_mcp.embedding.plan import plan_for
from crystal_mcp.errors import InvalidInput, NeedsConfirming
from crystal_mcp.llm.providers import PROVIDERS, model_name
from crystal_mcp.search import vectors
from crystal_mcp.sources import enabled_sources, known_name, source_named
from crystal_mcp.sources.values import dig
from crystal_mcp.store.db import Connection, one
from crystal_mcp.summaries import jobs

SERVICES = ("llm", "embedding")


@dataclass
class _Consequences:
    warnings: list[str] = field(default_factory=list)
    """To be confirmed first."""
    notices: list[str] = field(default_factory=list)


def known_key(typed: str) -> str:
    keys = {key.lower(): key for key in VARIABLES}
    if (plain := typed.strip().lower().replace("_", "")) not in keys:
        raise InvalidInput(f"There is no setting {typed!r}. Use one of: {', '.join(VARIABLES)}.")
    return keys[plain]


def view(db: Connection, config: Config) -> dict[str, Any]:
    """Keys are never shown, only whether there is one."""
    enabled = dict(enabled_sources(config))
    claude = enabled.get(source_named("claude-code"))
    return _shown(config.load()) | {
        "sources": [status.of_source(db, source, places) for source, places in enabled.items()],
        "enabledSources": [source.name for source in enabled],
        "claudeProjectsDir": str(claude[0]) if claude else None,
        "setBy": {key: variable for key, (variable, _) in config.overrides().items()},
    }


def listed(shown: dict[str, Any]) -> list[tuple[str, str, str]]:
    """Each key of a `view` with its value, and the variable that decides it, if one does."""
    values = shown | {
        name: shown[name] | {"apiKey": "(set)" if shown[name]["hasApiKey"] else ""}
        for name in SERVICES
    }
    return [
        (key, _as_text(dig(values, *key.split("."))), shown["setBy"].get(key, ""))
        for key in VARIABLES
    ]


def change(
    db: Connection, config: Config, typed: Mapping[str, str | None], confirm: bool
) -> list[str]:
    """Returns what else the user should know."""
    changes = {known_key(key): value for key, value in typed.items()}
    if names := changes.get("enabledSources"):
        changes["enabledSources"] = ",".join(map(known_name, names.replace(",", " ").split()))
    after, overrides, consequences = config.draft(changes), config.overrides(), _Consequences()
    try:
        before = config.draft({}).settings
    except InvalidInput:  # this change mends the file
        before = Settings()
    for name in SERVICES:
        old, new = getattr(before, name), getattr(after.settings, name)
        if _address(old) and (old.provider, _address(old)) != (new.provider, _address(new)):
            changes = _left_behind(name, old, new, changes, consequences) | changes
            if variable := overrides.get(f"{name}.apiKey"):
                consequences.warnings.append(
                    f"The key in {variable[0]} would go to the new address."
                )
    after = config.draft(changes)
    _weigh(db, before, after.settings, consequences)
    if consequences.warnings and not confirm:
        raise NeedsConfirming(consequences.warnings)
    config.save(after)
    return consequences.notices + [
        f"The variable {overrides[key][0]} is set, and wins over {key}."
        for key in changes.keys() & overrides.keys()
    ]


def _left_behind(
    name: str,
    old: Llm | Embedding,
    new: Llm | Embedding,
    changes: Mapping[str, str | None],
    consequences: _Consequences,
) -> dict[str, str | None]:
    """A key, and consent to send transcripts, were given for one address and go to no other."""
    if old.api_key and f"{name}.apiKey" not in changes:
        consequences.notices.append(
            f"The saved key was for the old address. Set {name}.apiKey again."
        )
    keys = ["apiKey", *(["sendTranscripts"] if name == "embedding" else [])]
    keys += ["baseURL", "model"] if old.provider != new.provider else []
    return dict.fromkeys(f"{name}.{key}" for key in keys)


def _weigh(db: Connection, before: Settings, after: Settings, consequences: _Consequences) -> None:
    old, new = before.llm, after.llm
    switched = (old.provider, old.base_url, old.model) != (new.provider, new.base_url, new.model)
    if switched and jobs.has_work(db):
        consequences.warnings.append("Jobs are in the queue, and would go to the new model.")
    plan = plan_for(after.embedding)
    if not plan or after.embedding == before.embedding:
        return
    made_with, count = vectors.model(db), one(db, "SELECT count(*) FROM vectors")
    was = plan_for(before.embedding)
    if count and made_with != plan.name and (not was or was.name == made_with):
        consequences.warnings.append(
            f"{count:,} vectors were made with {made_with}, and would be made again."
        )
    if not plan.transcripts:
        consequences.notices.append(
            "This embedder gets notes and queries only. To send it conversations too, run "
            "`crystal config set embedding.sendTranscripts true`."
        )


def _address(service: Llm | Embedding) -> str:
    provider = PROVIDERS.get(service.provider)
    return (service.base_url or provider.base_url) if provider else ""


def _shown(settings: Settings) -> dict[str, Any]:
    values: dict[str, Any] = msgspec.to_builtins(settings)
    for name in SERVICES:
        service = getattr(settings, name)
        values[name]["hasApiKey"] = bool(values[name].pop("apiKey"))
        if service.provider in PROVIDERS:
            values[name]["model"] = model_name(service)
    if settings.embedding.provider == "local" and (plan := plan_for(settings.embedding)):
        values["embedding"]["model"] = plan.name
    return values


def _as_text(value: object) -> str:
    if isinstance(value, list):
        return ", ".join(value)
    return value if isinstance(value, str) else "" if value is None else str(value).lower()
