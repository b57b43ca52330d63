"""Damages a history: mostly inside its JSON, where a parser goes deep, and sometimes its bytes."""

import ast
import inspect
import io
import json
from contextlib import closing, suppress
from copy import deepcopy
from functools import cache
from pathlib import Path
from pkgutil import resolve_name
from random import Random
from zipfile import ZipFile

import apsw
import zstandard

from crystal_mcp.sources import source_named
from crystal_mcp.sources.reading.database import HEADER
from tests.helpers.chat_exports import zipped

DEEP = "<nested>"
AWKWARD = [
    *(None, True, False, 0, 1, 2, -1, 2**31, 2**63, -(2**63) - 1, 10**30, 1.5, 1e300),
    *(float("nan"), float("inf"), [], {}, [None], [[]], [{}], {"": None}, [1, "a"], DEEP),
    *("", " ", "\0", "a\0b", "\ud83d", "\n", "/", "..", "~nobody", "C:\\", "x" * 5000, "{", "[]"),
    *("file://", "file://[", "file:///%00%ff", "vscode-remote://[+", "9" * 5000, "-1", "²"),
    *("0001-01-01T00:00:00+23:59", "9999-12-31T23:59:59-23:59"),
]


@cache
def vocabulary(source):
    """The strings and field names in a parser's own code, which open its other branches."""
    owner = source_named(source)
    parser = resolve_name(owner.parser) if hasattr(owner, "parser") else type(owner)
    module = Path(inspect.getfile(parser))
    words = set()
    for file in module.parent.glob("*.py") if module.stem == "__init__" else [module]:
        for node in ast.walk(ast.parse(file.read_text("utf-8"))):
            match node:
                case ast.Constant(value=str(word)) if 0 < len(word) < 50:
                    words.add(word)
                case ast.AnnAssign(target=ast.Name(id=name)):
                    first, *rest = name.split("_")
                    words |= {name, first + "".join(map(str.title, rest))}
    return sorted(words)


class Mutator:
    def __init__(self, seed, source):
        self._random, self._words = Random(seed), vocabulary(source)

    def damage(self, files):
        for _ in range(self._random.randint(1, 5)):
            self._file(*self._random.choices(list(files), map(len, files.values())))

    def _file(self, path):
        data = path.read_bytes()
        if self._random.random() < 0.1:
            path.write_bytes(self._bytes(data))
        elif data.startswith(HEADER):
            with suppress(apsw.Error, UnicodeError), closing(apsw.Connection(str(path))) as db:
                self._cell(db)
        elif path.suffix == ".zst":
            with suppress(zstandard.ZstdError):
                path.write_bytes(zstandard.compress(self._content(zstandard.decompress(data))))
        elif path.suffix == ".zip":
            with suppress(Exception), ZipFile(io.BytesIO(data)) as zip:  # damaged before
                path.write_bytes(zipped({n: self._content(zip.read(n)) for n in zip.namelist()}))
        else:
            path.write_bytes(self._content(data))

    def _cell(self, db):
        db.pragma("synchronous", "off")
        tables = db.execute("SELECT name FROM sqlite_schema WHERE type = 'table'").fetchall()
        cells = [
            (table, column, row, value)
            for (table,) in tables
            for (column,) in db.execute("SELECT name FROM pragma_table_info(?)", [table]).fetchall()
            for row, value in db.execute(f'SELECT rowid, "{column}" FROM "{table}"')
        ]
        if not cells:
            return
        sizes = [min(len(str(cell[3])), 500) + 5 for cell in cells]
        [(table, column, row, value)] = self._random.choices(cells, sizes)
        if isinstance(value, str | bytes) and self._random.random() < 0.8:
            value = self._content(value if isinstance(value, bytes) else value.encode())
            cast = self._random.choice(["CAST(? AS TEXT)", "?"])
        else:
            value, cast = self._random.choice([None, 0, -1, 2**63 - 1, 1e300, "", b"\xff"]), "?"
        db.execute(f'UPDATE "{table}" SET "{column}" = {cast} WHERE rowid = ?', (value, row))

    def _content(self, data):
        if b"[" * 50 in data:  # too deep for this code too
            return data
        try:
            lines = [json.loads(line) for line in data.splitlines()]
        except ValueError:
            return self._bytes(data)
        self._change(lines)
        text = "".join(json.dumps(line, separators=(",", ":")) + "\n" for line in lines)
        depth = self._random.choice([300, 900, 5000])
        return text.replace(f'"{DEEP}"', "[" * depth + "]" * depth).encode()

    def _change(self, root):
        pick = self._random.choice
        if not (places := list(_places(root))):
            return
        holder, key = pick(places)
        old, (other_holder, other_key) = holder[key], pick(places)
        other = deepcopy(other_holder[other_key])
        if isinstance(old, str) and old.startswith("{") and self._random.random() < 0.7:
            holder[key] = self._content(old.encode(errors="replace")).decode(errors="replace")
            return
        value = deepcopy(pick([pick(AWKWARD), pick(AWKWARD), pick(self._words), other]))
        match self._random.randrange(8):
            case 0:
                del holder[key]
            case 1 | 2 if isinstance(holder, dict):
                holder[pick(self._words)] = value
            case 1 | 2:
                holder.insert(self._random.randrange(len(holder) + 1), pick([old, value]))
            case 3 if isinstance(old, str):
                holder[key] = f"{pick([old, pick(self._words)])}{pick(AWKWARD)}"
            case 3:
                holder[key] = pick([[old], {pick(self._words): old}, json.dumps(old)])
            case _:
                holder[key] = value

    def _bytes(self, data):
        start = self._random.randint(0, len(data))
        end = start + self._random.choice([0, 1, 1, 4, 100, len(data)])
        old = data[start:end]
        same_length = self._random.randbytes(len(old)), bytes(len(old)), b"\xff" * len(old)
        return data[:start] + self._random.choice([*same_length, b"", b"\n", old * 2]) + data[end:]


def _places(value):
    if isinstance(value, dict | list):
        for key in value if isinstance(value, dict) else range(len(value)):
            yield value, key
            yield from _places(value[key])
