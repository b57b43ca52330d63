"""Stores that earlier versions wrote open, read the same, search, and take more."""

import json
import lzma

import pytest

from crystal_mcp.api import Crystal
from crystal_mcp.config import Config
from crystal_mcp.interfaces.demo.transcripts import ClaudeSession
from crystal_mcp.store.db import FILE_NAME, MIGRATIONS
from crystal_mcp.store.leaks import MARKER
from tests.formats.keep import FORGOTTEN, KEPT, LEAKED, RETRIED, reading, with_model
from tests.helpers.remembered import REFUSED_AGAIN, recall, write
from tests.helpers.stored import listed, texts
from tests.helpers.traces import traces

FORMATS = sorted(int(file.stem) for file in KEPT.glob("*.json"))


@pytest.fixture(params=FORMATS)
def format(request, tmp_path):
    (tmp_path / "data").mkdir(0o700)
    store = lzma.decompress((KEPT / f"{request.param}.db.xz").read_bytes())
    assert int.from_bytes(store[60:64]) == request.param  # the user_version
    (tmp_path / "data" / FILE_NAME).write_bytes(store)
    return request.param


@pytest.fixture
async def kept(format):
    async with Crystal(Config()) as crystal:
        yield crystal


def as_known(now, then):
    """Without the fields that have been added since."""
    if isinstance(then, dict):
        return {name: as_known(now[name], value) for name, value in then.items()}
    if isinstance(then, list):
        return [as_known(*pair) for pair in zip(now, then, strict=True)]
    return now


async def first(crystal, query):
    return (await crystal.search(query)).hits[0]


def test_the_present_format_is_kept():
    assert max(MIGRATIONS) in FORMATS, "Run `python -m tests.formats.keep MODEL_FOLDER`."


async def test_all_of_it_reads_as_it_did(kept, format):
    then = json.loads((KEPT / f"{format}.json").read_bytes())
    assert all(then.values())
    assert as_known(await reading(kept), then) == then


@pytest.mark.parametrize("is_rebuilt", [False, True])
async def test_it_is_found_by_keyword(kept, is_rebuilt):
    await (kept.reindex if is_rebuilt else kept.import_conversations)()
    assert (await first(kept, "LedgerTimeoutError")).title == "Slow checkout"
    assert (await first(kept, "flamegraph")).subagent_id
    assert (await first(kept, "证书过期")).source == "codex"
    assert (await first(kept, "fridays")).tags == ["releases"]
    assert (await kept.search("zeppelin tabs")).hits == []
    recalled = await recall(kept, "Mend it", mode="debug", error_signatures=[REFUSED_AGAIN])
    assert "worker.py" in recalled.project_memories[0].resolution


async def test_it_is_found_by_meaning_with_the_vectors_it_has(format, tmp_path, model_folder):
    async with with_model(tmp_path / "data", model_folder) as crystal:
        vectors = (await crystal.status()).vectors
        assert vectors.done == vectors.total > 0
        assert (await first(crystal, "TLS expiry")).source == "codex"


async def test_what_was_forgotten_stays_so_and_the_rest_goes_on(kept, home):
    before = await listed(kept)
    assert traces(kept, "zeppelin") == set()
    ClaudeSession(home, FORGOTTEN).user("Plan the party")
    new = ClaudeSession(home).user(LEAKED)
    assert await listed(kept) == {*before, new.id}
    assert await texts(kept, new.id) == [MARKER]
    assert (await write(kept, **RETRIED)).decision == "created"  # a replay, or it would merge
    [rule] = (await kept.notes.page(text="Fridays")).items
    assert (await kept.notes.update(rule.id, revert_to=1)).title == "Deploy on Fridays"
