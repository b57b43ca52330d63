"""A secret of each kind is planted in every place, and looked for in all that is kept or sent."""

import logging
import re
from contextlib import closing
from itertools import chain, count
from pathlib import Path

import apsw
import pytest
from zstandard import FRAME_HEADER

from crystal_mcp.maintenance import backups
from crystal_mcp.models.hooks import Moment
from crystal_mcp.models.notes import Snippet
from crystal_mcp.redact.keywords import search_for
from crystal_mcp.store.db import column, rows
from crystal_mcp.store.encoding import unpack
from tests.fuzz.formats import FORMATS, Words, claude_code
from tests.helpers.generated_secrets import KINDS, generate, key_lines
from tests.helpers.histories import contents
from tests.helpers.postgres import share
from tests.helpers.remembered import recall, write
from tests.helpers.summarizing import NOTE, summarize_all

# These have room for a token, but not for a sentence.
NAMES = ("file", "branch", "tool")
SHORTEST_MARK = 8


class Planter:
    """Makes a new secret each time, so that a leak tells where it came from."""

    def __init__(self, seed):
        self._seeds, self.planted = count(seed * 10**6), {}

    def one(self, place, kind="github"):
        before, secret, after = generate(KINDS[kind], next(self._seeds))
        self._mark(secret, kind, place)
        return before + secret + after

    def all(self, place):
        self._mark((key := key_lines())[3], "private key", "any")
        return "\n".join([*(self.one(place, kind) for kind in KINDS), *key])

    def words(self):
        places = set(Words._fields) - {"parent", "folder"}  # a project's folder is kept as it is
        return Words(**{p: (self.one if p in NAMES else self.all)(p) for p in sorted(places)})

    def fields(self, way):
        texts = ("title", "summary", "root_cause", "resolution")
        lists = ("decisions", "pitfalls", "error_signatures", "files_touched", "tags")
        return (
            {name: self.all(f"{way} {name}") for name in texts}
            | {name: [self.all(f"{way} {name}")] for name in lists}
            | {"code_snippets": [Snippet(self.all(f"{way} code"))]}
        )

    def typed_fields(self, way):
        """A title or a tag that is too long is refused, where a writeback's is cut."""
        return self.fields(way) | {"title": self.one(f"{way} title"), "tags": [self.tag(way)]}

    def tag(self, place):
        """A bare token, since a tag has no room for the words around it."""
        _, secret, _ = generate(KINDS["github"], next(self._seeds))
        self._mark(secret, "github", f"{place} tag")
        return secret

    def leaks(self, texts):
        text, marks = "\n".join(texts).lower(), list(self.planted)
        assert "[redacted:" in text
        found = search_for([mark.encode() for mark in marks])(text.encode(errors="replace"))
        return {self.planted[marks[number]] for number, _, _ in found}

    def _mark(self, secret, kind, place):
        """A run of letters and digits, which no escaping or splitting into terms would change."""
        run = max(re.findall("[a-z0-9]+", secret.lower())[::-1], key=len)
        if len(run) >= SHORTEST_MARK:
            self.planted[run[-12:]] = kind, place


def cells(file):
    """Every value in a store, decompressed, and every term of its indexes."""
    with closing(apsw.Connection(str(file), apsw.SQLITE_OPEN_READONLY)) as db:
        tables = column(db, "SELECT name FROM sqlite_schema WHERE type = 'table'")
        assert {"messages", "prose_terms", "output_terms", "note_terms"} <= set(tables)
        for table in tables:
            if not table.endswith("_postings"):
                for value in set(chain(*rows(db, f'SELECT * FROM "{table}"'))):
                    is_packed = isinstance(value, bytes) and value.startswith(FRAME_HEADER)
                    yield unpack(value) if is_packed else str(value)


def files(folder):
    """With free pages and the WAL."""
    return [f"{path}\n{data.decode('latin-1')}" for path, data in contents(folder).items()]


def stored(crystal):
    folder = crystal.config.folder
    return [*files(folder), *(cell for store in folder.rglob("*.db") for cell in cells(store))]


@pytest.fixture
def planter(seed):
    return Planter(seed)


@pytest.mark.parametrize("format", FORMATS)
async def test_no_format_brings_a_secret_in(crystal, home, planter, format):
    path = FORMATS[format](home, planter.words())
    report = await crystal.import_conversations(path)
    assert (report.imported, report.problems) == (1, [])
    assert planter.leaks(stored(crystal)) == set()


async def test_no_secret_is_kept_logged_exported_or_sent(
    machine, database, model, home, planter, tmp_path, caplog, monkeypatch, figure
):
    caplog.set_level(logging.INFO)
    crystal = await machine("dev1")
    embedder = {"PROVIDER": "custom", "BASE_URL": model.url, "MODEL": "m", "SEND_TRANSCRIPTS": "1"}
    for name, value in embedder.items():
        monkeypatch.setenv(f"CRYSTAL_EMBEDDING_{name}", value)
    words = planter.words()
    claude_code(home, words)
    draft = {"worth_keeping": True, **NOTE, "summary": planter.all("model's answer")}
    model.answer = lambda _, schema: {"links": []} if "links" in schema["properties"] else draft
    assert (await summarize_all(crystal)).failed == 0

    task = {name: planter.one(f"task {name}") for name in ("branch", "source_agent")}
    given = {"source_run_key": planter.one("run key")}
    lesson = planter.fields("writeback")
    assert (await write(crystal, words.cwd, mode="auto", given=given, **lesson)).note_id
    assert (await write(crystal, None, task=task, **lesson)).note_id
    note = await crystal.notes.create(planter.typed_fields("note"), Path(words.cwd))
    await crystal.notes.update(note.id, planter.typed_fields("edit"), add_tags=[planter.tag("add")])
    await crystal.notes.link(note.id, 1, "EXTENDS", planter.one("link"))
    await crystal.summaries.discover_relations(note.id)
    await crystal.embed()
    await crystal.search(planter.all("query"))
    await recall(crystal, planter.all("recall"), words.cwd)
    await crystal.memory.advise(Moment("prompt", "s", words.cwd, planter.all("hook")))
    await share(crystal, note.project_key, "private", conversations=True)
    await crystal.notes.export(tmp_path / "vault")
    backups.create(crystal.config.folder, backup := tmp_path / "backup.db")

    assert {bool(request.texts) for request in model.requests} == {True, False}
    outlets = {
        "store": stored(crystal),
        "backup": cells(backup),
        "export": files(tmp_path / "vault"),
        "model requests and log": [caplog.text, *(str(request) for request in model.requests)],
        "sync rows": [database.text()],
    }
    assert not {name: found for name, texts in outlets.items() if (found := planter.leaks(texts))}
    kinds = {kind for kind, _ in planter.planted.values()}
    figure(f"{len(planter.planted):,} secrets of {len(kinds)} kinds planted, and none found again")
