"""A damaged history is read as far as it goes, or refused in words. It never crashes a parser."""

import asyncio
import re
import shutil
from collections import defaultdict
from contextlib import suppress
from itertools import chain
from pathlib import Path

import apsw
import msgspec
import pytest
from hypothesis import strategies as st

from crystal_mcp.api import Crystal
from crystal_mcp.config import Config
from crystal_mcp.errors import InvalidInput
from crystal_mcp.sources import source_named
from crystal_mcp.sources.base import Excerpt
from tests.fuzz.formats import FORMATS, Words
from tests.fuzz.mutation import Mutator
from tests.helpers.histories import contents

every_format = pytest.mark.parametrize("format", FORMATS)
seeds = st.integers(0, 2**64)
CRASH = re.compile(r"\w*(?:Error|Exception|error): ")


class History:
    def __init__(self, home, format, folder):
        self._home, self._folder = home, folder
        self._path = FORMATS[format](home, Words())
        self.files = dict(sorted(contents(home).items()))
        report, [conversation] = self.imported()
        assert (report.problems, report.skipped_records) == ([], {})
        assert Words().prompt in [message.content for message in conversation.messages]
        self.source = source_named(conversation.source)
        self.empty_store()

    def damage(self, seed):
        for path in contents(self._home):
            path.unlink()
        for path, data in self.files.items():
            path.write_bytes(data)
        Mutator(seed, self.source.name).damage(self.files)

    def empty_store(self):
        shutil.rmtree(self._folder)

    def parsed(self):
        transcripts = defaultdict(list)
        for path in self.files:
            self.source.recognises(path)
            for file in self.source.scan(str(path)):
                transcripts[file.key].append(Path(file.path))
        batches = (self.source.parse(key, paths, None) for key, paths in transcripts.items())
        return [excerpt for batch in chain(*batches) for excerpt in batch.excerpts]

    def imported(self):
        """The report, and each conversation as a client gets it."""

        async def run():
            async with Crystal(Config(self._folder)) as crystal:
                report = await crystal.import_conversations(self._path)
                listed = (await crystal.conversations()).items
                shown = [await crystal.conversation(each.id) for each in listed]
                msgspec.json.encode([shown, await crystal.search("kiln"), await crystal.status()])
                return report, shown

        return asyncio.run(run())


@pytest.fixture
def history(home, format, tmp_path, monkeypatch):
    monkeypatch.setenv("CRYSTAL_EMBEDDING_PROVIDER", "none")
    return History(home, format, tmp_path / "data")


@every_format
def test_a_parser_gives_well_typed_messages_or_a_reason(history, fuzz):
    def check(seed):
        history.damage(seed)
        with suppress(InvalidInput, apsw.Error):
            msgspec.json.decode(msgspec.json.encode(history.parsed()), type=list[Excerpt])

    fuzz("damaged histories, parsed", seeds, check, (30, 1200))


@every_format
def test_what_is_imported_can_be_listed_read_and_searched(history, fuzz):
    def check(seed):
        history.damage(seed)
        try:
            report, _ = history.imported()
        except InvalidInput as error:
            assert "No transcript found" in str(error)
        else:
            assert not [problem for problem in report.problems if CRASH.match(problem.reason)]
        finally:
            history.empty_store()

    fuzz("damaged histories, imported", seeds, check, (2, 60))
