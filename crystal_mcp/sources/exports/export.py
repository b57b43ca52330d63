"""What the two exports share: each file is one transcript, with many conversations in it."""

import re
from abc import abstractmethod
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import closing
from pathlib import Path
from typing import Any

from crystal_mcp.errors import InvalidInput
from crystal_mcp.sources.base import Batch, Source, SourceFile, stamped
from crystal_mcp.sources.exports import archive, stream
from crystal_mcp.sources.reading.records import DAMAGED
from crystal_mcp.sources.thread import Thread
from crystal_mcp.text.values import well_formed

BATCH_CHARACTERS = 4 << 20
NO_PROMPT = "conversation with no prompt"

# Both call the file `conversations.json`, so the first of these keys tells whose it is.
_VENDOR = re.compile(
    rb'"(?:(?P<chatgpt>mapping)"\s*:\s*\{\s*"[^"]*"\s*:\s*\{\s*"(?:id|message|parent|children)'
    rb'|(?P<claude_ai>chat_messages))"\s*:'
)


class Export(Source):
    @abstractmethod
    def read_conversation(self, value: Any, skipped: Counter[str]) -> Thread | None:
        """One conversation. None if it is damaged."""

    def detect(self, home: Path, environ: Mapping[str, str]) -> list[Path]:
        return []

    def scan(self, path: str) -> Iterator[SourceFile]:
        if self.recognises(Path(path)):
            yield stamped(well_formed(path), path)

    def recognises(self, path: Path) -> bool:
        with closing(archive.documents(path)) as documents:
            for _, open_document in documents:
                with archive.readable(), open_document() as file:
                    vendor = _VENDOR.search(file.read(stream.CHUNK))
                    if vendor:
                        return vendor.lastgroup == self.name.replace("-", "_")
        return False

    def parse(self, key: str, paths: Sequence[Path], cursor: bytes | None) -> Iterator[Batch]:
        batch, size = Batch([]), 0
        failures = []
        for name, open_document in archive.documents(paths[0]):
            try:
                with archive.readable(), open_document() as file:
                    for value, length in stream.conversations(file):
                        self._add(value, batch)
                        size = size + length
                        if size > BATCH_CHARACTERS:
                            yield batch
                            batch, size = Batch([], from_start=False), 0
            except InvalidInput as failure:  # the other files of a split export may be whole
                batch.skipped[DAMAGED] += 1
                failures.append(f"{name} was read only in part. {failure}")
            yield batch
            batch, size = Batch([], from_start=False), 0
        if failures:
            raise InvalidInput(failures[0])

    def _add(self, value: Any, batch: Batch) -> None:
        skipped: Counter[str] = Counter()
        thread = self.read_conversation(value, skipped)
        if thread and thread.turns:
            excerpt = thread.drain()
            excerpt.whole = DAMAGED not in skipped
            session = excerpt.session
            session.as_of = session.as_of or max(message.at or 0 for message in excerpt.messages)
            batch.excerpts.append(excerpt)
        elif thread:
            skipped[NO_PROMPT] += 1
        batch.skipped.update(skipped)


def pending_call(thread: Thread) -> str | None:
    """The call just made, for a result that is linked to it by nothing but its place."""
    return thread.last_id if thread.last_id in thread.open_calls else None


def take_tree(
    thread: Thread,
    parents: Mapping[str, str | None],
    live: Sequence[str],
    take: Callable[[str], None],
) -> None:
    """Take the live messages, each after the branches that it replaced, which are abandoned."""
    children = defaultdict(list)
    for id, parent in parents.items():
        children[parent].append(id)
    met = set(live)
    for id in live:
        start = len(thread.messages)
        pending = children[parents[id]][::-1] if id in parents else []
        while pending:
            other = pending.pop()
            if other not in met:
                met.add(other)
                take(other)
                pending += reversed(children[other])
        thread.abandoned += [(message.id, message.id) for message in thread.messages[start:]]
        take(id)


def live_branch(
    parents: Mapping[str, str | None], created: Mapping[str, int | None], leaf: object
) -> list[str]:
    """The ids from the root to `leaf` or, if there is no such message, to the newest leaf."""
    if not isinstance(leaf, str) or leaf not in parents:
        inner = set(parents.values())
        leaves = [id for id in reversed(list(parents)) if id not in inner]
        leaf = max(leaves or parents, key=lambda id: created.get(id) or 0, default=None)
    branch: dict[str, None] = {}
    while leaf is not None and leaf in parents and leaf not in branch:
        branch[leaf] = None
        leaf = parents[leaf]
    return list(reversed(branch))
