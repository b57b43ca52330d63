"""Looks for words in every byte of a data folder, as someone with the disk in hand would."""

import re
import subprocess
import sys
import tempfile
from contextlib import closing, suppress
from pathlib import Path

import apsw
import zstandard

from crystal_mcp.text.terms import index_terms

# By another process: closing a database's file would drop this one's locks on it.
COPY = "import shutil, sys; shutil.copytree(*sys.argv[1:], ignore=lambda *_: ['backups'])"


def traces(crystal, *words):
    """Where each word, or one of its index terms, can be read. Backups are left out."""
    places = readable(crystal.config.folder)
    return {place for word in words for place, data in places.items() if has(data, word)}


def has(data, word):
    terms = [term for term in index_terms(word.encode()).split() if len(term) > 5]
    return any(form.lower().encode() in data for form in (word, *terms))


def readable(folder):
    """The lower-cased bytes of each file, of what is compressed in it, and of each index."""
    places = {}
    with tempfile.TemporaryDirectory() as scratch:
        copy = Path(scratch) / "data"
        subprocess.run([sys.executable, "-S", "-c", COPY, folder, copy], check=True)
        for file in filter(Path.is_file, copy.rglob("*")):
            places[file.name] = data = file.read_bytes()
            places[f"frames in {file.name}"] = b"\0".join(_frames(data))
        with closing(apsw.Connection(str(copy / "crystal.db"))) as db:
            assert db.pragma("integrity_check") == "ok"
            assert not db.execute("PRAGMA foreign_key_check").fetchall()
            tables = "SELECT name FROM pragma_table_list WHERE type IN ('table', 'shadow')"
            for (table,) in db.execute(tables).fetchall():
                rows = db.execute(f"SELECT * FROM {table}").fetchall()
                is_index = table.endswith("_data")
                places[table] = b"\0".join(_terms(rows) if is_index else _values(rows))
    return {place: data.lower() for place, data in places.items()}


def _frames(data):
    """Also those in free pages, and as much as can be read of one that goes on elsewhere."""
    for magic in re.finditer(re.escape(zstandard.FRAME_HEADER), data):
        with suppress(zstandard.ZstdError):
            frame = memoryview(data)[magic.start() : magic.start() + (1 << 20)]
            yield zstandard.ZstdDecompressor().decompressobj().decompress(frame)


def _values(rows):
    for value in (value for row in rows for value in row):
        if isinstance(value, bytes):
            yield from (value, *_frames(value))
        else:
            yield str(value).encode()


def _terms(blocks):
    """From FTS5's leaves, which keep a deleted row's terms, each without its shared prefix."""
    for id, block in blocks:
        if id >> 37 and not id >> 53 and not id >> 31 & 0x3F:
            footer, start, term = int.from_bytes(block[2:4]), 0, None
            while footer < len(block):
                step, footer = _varint(block, footer)
                start += step
                shared, at = (0, start) if term is None else _varint(block, start)
                size, at = _varint(block, at)
                yield (term := (term or b"")[:shared] + block[at : at + size])


def _varint(data, at):
    value = 0
    while data[at] & 0x80:
        value, at = value << 7 | data[at] & 0x7F, at + 1
    return value << 7 | data[at], at + 1
