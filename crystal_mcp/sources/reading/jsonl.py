"""Reads JSON Lines that another program is still writing, and may have damaged."""

import io
import json
import os
import re
from abc import ABC, abstractmethod
from codecs import BOM_UTF8
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from math import ceil
from pathlib import Path
from typing import IO, Any, ClassVar, Generic, TypeVar
from zlib import crc32

import msgspec
import zstandard
from msgspec import Struct, field

from crystal_mcp.errors import InvalidInput
from crystal_mcp.sources.base import Batch, Excerpt
from crystal_mcp.sources.reading.records import DAMAGED
from crystal_mcp.text.values import Record, repaired

Line = TypeVar("Line")
State = TypeVar("State", bound=Struct)

BATCH_BYTES = 8 << 20
LONGEST_LINE = 256 << 20
CHECKED_BYTES = 4096
BLOCK_BYTES = 1 << 20
# Each append checks this many blocks for edits, taking turns in a longer file.
CHECKED_BLOCKS = 16
OVERSIZED = f"line over {LONGEST_LINE >> 20} MB"

_PADDING = re.compile(r"[\s\0\ufeff]*")
_LENIENT = json.JSONDecoder(strict=False)


class _Mark(Struct, array_like=True):
    """How far a file was read, with enough to tell an append from a rewrite."""

    path: bytes
    offset: int
    size: int
    times: tuple[int, int]
    inode: int
    checksum: int
    blocks: list[int] = field(default_factory=list)
    """A checksum for each block that was read."""
    next_checked: int = 0


class _Cursor(Struct, array_like=True):
    marks: dict[bytes, _Mark]
    state: msgspec.Raw


class LogParser(ABC, Generic[Line, State]):
    """Turns the records of one transcript into messages. Only `state` outlives a read."""

    decoder: ClassVar[msgspec.json.Decoder[Any]]
    state_type: type[State]
    record_start: str
    """How records begin, to find the next one after a write that was cut short."""

    def __init__(self, key: str, state: State | None) -> None:
        self.key = key
        self.state = state or self.start()
        self.skipped: Counter[str] = Counter()
        self.path = Path()

    @abstractmethod
    def start(self) -> State:
        """The state before the first record."""

    @abstractmethod
    def take(self, record: Line, offset: int) -> None:
        """Handle the record at `offset` of `self.path`."""

    @abstractmethod
    def drain(self) -> list[Excerpt]:
        """Hand over the messages made since the last call."""

    @classmethod
    def follow(cls, key: str, paths: Sequence[Path], cursor: bytes | None) -> Iterator[Batch]:
        """Read what `paths` have gained, or all of the transcript if one was rewritten."""
        saved = msgspec.msgpack.decode(cursor, type=_Cursor) if cursor else None
        marks = saved.marks if saved else {}
        # A file that moves or gets compressed is still the same file.
        files = {_name(path): path for path in sorted(paths, key=_completeness)}
        if saved and all(_only_grew(path, marks, name) for name, path in files.items()):
            parser = cls(key, msgspec.msgpack.decode(saved.state, type=cls.state_type))
            return parser._read(files, marks, from_start=False)
        earlier = {name: _path(mark) for name, mark in marks.items() if _path(mark).exists()}
        return cls(key, None)._read(earlier | files, {}, from_start=True)

    def _read(
        self, files: dict[bytes, Path], marks: dict[bytes, _Mark], *, from_start: bool
    ) -> Iterator[Batch]:
        for name, self.path in sorted(files.items()):
            known = marks.get(name)
            offset, blocks = (known.offset, known.blocks) if known else (0, [])
            next_checked = known.next_checked + CHECKED_BLOCKS if known else 0
            stat = self.path.stat()
            with _opened(self.path) as file:
                if offset:
                    file.seek(offset)
                finished = False
                while not finished:
                    offset, finished = self._take_lines(file, offset)
                    if self.path.suffix != ".zst":  # which is always read whole
                        unfinished = range(max(len(blocks) - 1, 0), ceil(offset / BLOCK_BYTES))
                        blocks = blocks[:-1] + _block_checksums(self.path, unfinished, offset)
                    marks[name] = _Mark(
                        bytes(self.path),
                        offset,
                        stat.st_size if finished else offset,
                        (stat.st_mtime_ns, stat.st_ctime_ns),
                        _inode(stat),
                        _checksum(self.path, offset),
                        blocks,
                        next_checked,
                    )
                    excerpts = self.drain()
                    state = msgspec.Raw(msgspec.msgpack.encode(self.state))
                    cursor = msgspec.msgpack.encode(_Cursor(marks, state))
                    yield Batch(excerpts, cursor, from_start, self.skipped)
                    from_start, self.skipped = False, Counter()

    def _take_lines(self, file: IO[bytes], offset: int) -> tuple[int, bool]:
        """Take one batch. Returns the offset reached, and whether the file ends there."""
        decode, take, limit = self.decoder.decode, self.take, offset + BATCH_BYTES
        while line := file.readline(LONGEST_LINE):
            try:
                record = decode(line)
            except (ValueError, RecursionError):
                if line.endswith(b"\n") or line.startswith(BOM_UTF8):  # an editor saved it whole
                    self._salvage(line, offset)
                elif len(line) < LONGEST_LINE:
                    break  # still being written
                else:
                    self.skipped[OVERSIZED] += 1
                    while line and not line.endswith(b"\n"):
                        offset += len(line)
                        line = file.readline(BATCH_BYTES)
            else:
                take(record, offset)
            offset += len(line)
            if offset >= limit:
                return offset, False
        return offset, True

    def _salvage(self, line: bytes, offset: int) -> None:
        """Keep what is whole in a line with bad UTF-8, half an emoji, padding or two records."""
        text, index, damaged = line.decode(errors="replace"), 0, False
        while (index := _end_of_padding(text, index)) < len(text):
            start = index
            try:
                value, index = _LENIENT.raw_decode(text, start)
                record = self.decoder.decode(repaired(value))
            except (ValueError, RecursionError):
                self.skipped[DAMAGED] += 1
                if index == start:
                    # Tried once only: each try may read to the end of the line.
                    index = -1 if damaged else text.rfind(self.record_start, start + 1)
                    damaged = True
                    if index < 0:
                        return
            else:
                self.take(record, offset + start)


class _Nothing(Struct):
    pass


class _Collector(LogParser[Record, _Nothing]):
    decoder = msgspec.json.Decoder(Record)
    state_type = _Nothing

    def __init__(self, record_start: str) -> None:
        super().__init__("", None)
        self.record_start = record_start
        self.taken: list[Record] = []

    def start(self) -> _Nothing:
        return _Nothing()

    def take(self, record: Record, offset: int) -> None:
        self.taken.append(record)

    def drain(self) -> list[Excerpt]:
        return []


def all_records(path: Path, record_start: str, skipped: Counter[str]) -> Iterator[Record]:
    """For a file that gets rewritten, so that no offset into it is safe."""
    collector = _Collector(record_start)
    for batch in collector._read({b"": path}, {}, from_start=True):
        skipped.update(batch.skipped)
        yield from collector.taken
        collector.taken.clear()


def first_records(path: Path, count: int = 50) -> Iterator[Record]:
    """The objects on a file's first lines, to tell whose file it is."""
    with _opened(path) as file:
        for _ in range(count):
            try:
                record = json.loads(file.readline(LONGEST_LINE).decode("utf-8-sig", "replace"))
            except (ValueError, RecursionError):
                continue
            if isinstance(record, dict):
                yield record


@contextmanager
def _opened(path: Path) -> Iterator[IO[bytes]]:
    with path.open("rb", buffering=1 << 18) as file:
        if path.suffix == ".zst":
            reader: Any = zstandard.ZstdDecompressor().stream_reader(file, read_across_frames=True)
            try:
                yield io.BufferedReader(reader, 1 << 18)
            except zstandard.ZstdError:
                raise InvalidInput(
                    "Its compressed data is damaged. Restore it from a backup."
                ) from None
        elif _has_bare_returns(file):
            yield io.BufferedReader(_ReturnsAsNewlines(file), 1 << 18)
        else:
            yield file


def _has_bare_returns(file: IO[bytes]) -> bool:
    """Whether the first record ends in a carriage return alone."""
    chunk = b""
    while b"\n" not in chunk and b"\r" not in chunk and (chunk := file.read(1 << 16)):
        pass
    first_line = (chunk + file.read(1)).partition(b"\n")[0]
    file.seek(0)
    return b"\r" in first_line[:-1]


class _ReturnsAsNewlines(io.RawIOBase):
    """One byte stands for another, so offsets are those of the file."""

    def __init__(self, file: IO[bytes]) -> None:
        self._file = file

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = os.SEEK_SET) -> int:
        return self._file.seek(offset, whence)

    def readinto(self, buffer: Any) -> int:
        data = self._file.read(len(buffer)).replace(b"\r", b"\n")
        buffer[: len(data)] = data
        return len(data)


def _only_grew(path: Path, marks: dict[bytes, _Mark], name: bytes) -> bool:
    if name not in marks:
        return all(known < name for known in marks)
    mark, stat = marks[name], path.stat()
    untouched = (stat.st_mtime_ns, stat.st_ctime_ns) == mark.times
    return (
        path.suffix != ".zst"
        and _inode(stat) == mark.inode
        # Changed, yet no longer: that is an edit, wherever in the file it is.
        and (untouched or stat.st_size > mark.size)
        and _checksum(path, mark.offset) == mark.checksum
        and (untouched or _has_same_blocks(path, mark))
    )


def _has_same_blocks(path: Path, mark: _Mark) -> bool:
    count = len(mark.blocks)
    due = [(mark.next_checked + step) % count for step in range(min(count, CHECKED_BLOCKS))]
    return _block_checksums(path, due, mark.offset) == [mark.blocks[block] for block in due]


def _block_checksums(path: Path, blocks: Iterable[int], end: int) -> list[int]:
    checksums = []
    with path.open("rb") as file:
        for block in blocks:
            start = file.seek(block * BLOCK_BYTES)
            checksums.append(crc32(file.read(min(BLOCK_BYTES, end - start))))
    return checksums


def _inode(stat: os.stat_result) -> int:
    return stat.st_ino % 2**64  # ReFS has 128 bits, which a cursor cannot hold


def _checksum(path: Path, offset: int) -> int:
    """Of the start and the end of what was read, so that it costs the same for any file."""
    count = min(offset, CHECKED_BYTES)
    with path.open("rb", buffering=0) as file:
        head = file.read(count)
        file.seek(offset - count)
        return crc32(head + file.read(count))


def _end_of_padding(text: str, index: int) -> int:
    padding = _PADDING.match(text, index)
    return padding.end() if padding else index


def _completeness(path: Path) -> tuple[bool, int]:
    return path.suffix != ".zst", path.stat().st_size


def _name(path: Path) -> bytes:
    return bytes(Path(path.name.removesuffix(".zst")))


def _path(mark: _Mark) -> Path:
    return Path(os.fsdecode(mark.path))
