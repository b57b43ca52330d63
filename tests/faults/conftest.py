from random import Random

import pytest


@pytest.fixture
def random(request, seed):
    return Random(f"{seed} {request.node.name}")


@pytest.fixture(autouse=True)
def keywords_only(home, monkeypatch):
    """A test that is about the embedder turns it on again."""
    monkeypatch.setenv("CRYSTAL_EMBEDDING_PROVIDER", "none")


def pytest_ignore_collect(collection_path, config):
    return (collection_path.name == "test_idle.py" and not config.getoption("long")) or None
