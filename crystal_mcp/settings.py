"""Shows and changes settings, with the checks that need the store or the sources."""

from collections.abc import Mapping
from typing import Any

import msgspec

from crystal_mcp import status
from crystal_mcp.config import VARIABLES, Config
from crystal_mcp.errors import InvalidInput
from crystal_mcp.search import vectors
from crystal_mcp.sources import enabled_sources, known_name, source_named
from crystal_mcp.sources.values import dig
from crystal_mcp.store.db import Connection, one


def known_key(typed: str) -> str:
    keys = {key.lower(): key for key in VARIABLES}
    if typed.strip().lower() not in keys:
        raise InvalidInput(f"There is no setting {typed!r}. Use one of: {', '.join(VARIABLES)}.")
    return keys[typed.strip().lower()]


def view(db: Connection, config: Config) -> dict[str, Any]:
    enabled = dict(enabled_sources(config))
    claude = enabled.get(source_named("claude-code"))
    return {
        "embedding": config.load().embedding,
        "sources": [status.of_source(db, source, places) for source, places in enabled.items()],
        "enabledSources": [source.name for source in enabled],
        "claudeProjectsDir": str(claude[0]) if claude else None,
    }


def listed(config: Config) -> list[tuple[str, str, str]]:
    """Each key with its value, and the variable that decides it, if one does."""
    values, overrides = msgspec.to_builtins(config.load()), config.overrides()
    enabled = {source.name: list(map(str, places)) for source, places in enabled_sources(config)}
    values |= {"enabledSources": list(enabled), "sourceFolders": enabled}
    return [
        (key, _as_text(dig(values, *key.split("."))), overrides.get(key, ("",))[0])
        for key in VARIABLES
    ]


def change(db: Connection, config: Config, typed: Mapping[str, str | None], confirm: bool) -> None:
    changes = {known_key(key): value for key, value in typed.items()}
    if names := changes.get("enabledSources"):
        changes["enabledSources"] = ",".join(map(known_name, names.replace(",", " ").split()))
    draft = config.draft(changes)
    made_with, model = vectors.model(db), draft.settings.embedding.model
    discards = "embedding.model" in changes and made_with not in (None, model)
    if discards and not confirm and (count := one(db, "SELECT count(*) FROM vectors")):
        raise InvalidInput(
            f"{count:,} vectors were made with {made_with}, and would be made again with {model}. "
            "Repeat with --confirm to go ahead."
        )
    config.save(draft)


def _as_text(value: object) -> str:
    return ", ".join(value) if isinstance(value, list) else "" if value is None else str(value)
