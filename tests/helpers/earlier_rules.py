"""Fills a store as a version with other redaction rules would, and then upgrades it."""

from contextlib import contextmanager

import pytest

from crystal_mcp import redact
from crystal_mcp.redact.rule import Secret
from crystal_mcp.store.db import CLEANED_BY, set_fact


@contextmanager
def earlier_rules(redacting=None):
    """They find nothing but the one word that is given."""

    def find_secrets(data):
        start = data.find(redacting.encode()) if redacting else -1
        return [Secret(start, start + len(redacting), "password")] if start >= 0 else []

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(redact, "find_secrets", find_secrets)
        yield


async def as_if_upgraded(crystal):
    await crystal.store.write(set_fact, CLEANED_BY, 0)
    await crystal.store.close()  # as when its process ends
