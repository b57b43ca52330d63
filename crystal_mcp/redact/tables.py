"""Finds the secrets in a column that is named after a credential: in CSV, a table or an INSERT."""

import re
from collections.abc import Iterator
from functools import cache
from itertools import product

from crystal_mcp.redact import values
from crystal_mcp.redact.names import Credential, credential_named
from crystal_mcp.redact.rule import Secret
from crystal_mcp.redact.values import Value, pattern

_NAMES = ("password", "passwd", "passphrase", "pass", "pwd", "secret", "token", "key", "密码")
_CELL_ENDS = (*',;\t|"\r\n\\', " |", "  ", " \n", " │")
HEADING_KEYWORDS = tuple(map("".join, product(_NAMES, _CELL_ENDS)))
LONGEST_LINE = 2000

# Each ends in a real or an escaped break, and may start with a line number or a diff's sign.
_LINE = pattern(
    r"(?: {0,8}\d{1,6}(?:→|\t))?\+?"
    rf"((?:[^\r\n\\]|\\(?![rn])){{0,{LONGEST_LINE}}}+)(?:\r?\n|(?:\\r)?\\n|\Z)"
)
_NAME = r"[^\W\d][\w .#/-]{0,40}+"
_HEADING = re.compile(
    rf'\ufeff?"?(?:{_NAME})"?(?P<plain>[,;\t])(?:"?{_NAME}"?(?P=plain))*+"?{_NAME}"?'
    rf"|[ |│]*+(?:{_NAME} *+(?P<bar>[|│]) *+)++(?:{_NAME} *+)?"
)
_RULE = re.compile(r"[-+=:| \u2500-\u257f]+")

INSERT_KEYWORDS = ("insert into ",)
_INSERT = pattern(r"(?i)insert into [^\s(]{1,100}\s*\(([^()]{1,2000})\)\s*values")
_LITERAL = r"'(?:[^']|''){0,2000}+'"
_TUPLE = pattern(rf"[\s,]*+\(((?:{_LITERAL}|[^'()]|\([^()]{{0,200}}\)){{1,2000}}+)\)")
_FIELD = pattern(rf"(?:\A|,)\s*+((?:{_LITERAL}|[^'(),]|\([^()]*+\))*+)")


def under_heading(data: bytes, position: int) -> Iterator[Secret]:
    """The cells below the heading that has a keyword at `position`."""
    start = _line_start(data, position)
    heading = _LINE.match(data, start)
    shape = heading and _HEADING.fullmatch(heading[1].decode(errors="replace"))
    if not heading or not shape:
        return
    separator = shape["plain"] or shape["bar"]
    names = _cells(heading, separator)
    column = sum(name.start <= position for name in names) - 1
    credential = credential_named(names[column].text)
    if not credential:
        return
    # A row further down may name a credential too, as in a list of fields or of translations.
    above = _LINE.match(data, _line_start(data, start - 1)) if start else None
    if above and not _is_rule(above) and len(_cells(above, separator)) == len(names):
        return
    line = _LINE.match(data, heading.end())
    if line and _is_rule(line):
        line = _LINE.match(data, line.end())
    elif shape["bar"]:
        return
    while line and line[1] and not _is_rule(line):
        cells = _cells(line, separator)
        if len(cells) != len(names):
            return
        yield from _secret_in(cells[column], credential)
        line = _LINE.match(data, line.end())


def inserted(data: bytes, position: int) -> Iterator[Secret]:
    """The string literals that an INSERT gives to such columns."""
    statement = _INSERT.match(data, position)
    if not statement:
        return
    names = statement[1].decode(errors="replace").split(",")
    credentials = [credential_named(name.strip()) for name in names]
    row = _TUPLE.match(data, statement.end()) if any(credentials) else None
    while row:
        for credential, field in zip(credentials, _FIELD.finditer(row[1]), strict=False):
            value = values.read(data, row.start(1) + field.start(1))
            if credential and value and value.is_quoted:
                yield from _secret_in(value, credential)
        row = _TUPLE.match(data, row.end())


def _secret_in(cell: Value, credential: Credential) -> Iterator[Secret]:
    # Documentation lists the names of secrets under "Secret", and describes them in words.
    is_remark = " " in cell.text or cell.text.startswith("(")
    if credential is Credential.SECRET or (credential is Credential.PASSWORD and is_remark):
        credential = Credential.TYPED
    if values.could_be(credential, cell.text):
        rule_id = "password" if credential is Credential.PASSWORD else "generic-secret"
        yield Secret(cell.start, cell.end, rule_id)


def _line_start(data: bytes, position: int) -> int:
    earliest = max(position - LONGEST_LINE, 0)
    real, escaped = data.rfind(b"\n", earliest, position), data.rfind(b"\\n", earliest, position)
    return max(earliest, real + 1, escaped + 2 if escaped >= 0 else 0)


def _is_rule(line: re.Match[bytes]) -> bool:
    return bool(_RULE.fullmatch(line[1].decode(errors="replace")))


def _cells(line: re.Match[bytes], separator: str) -> list[Value]:
    """Without their padding and quotes."""
    cells = []
    for found in _cell_pattern(separator).finditer(line[1] + separator.encode()):
        group = 1 if found[1] is not None else 2
        text = found[group].rstrip(b" ")
        start = line.start(1) + found.start(group)
        cells.append(Value(start, start + len(text), text.decode(errors="replace"), group == 1))
    return cells


@cache
def _cell_pattern(separator: str) -> re.Pattern[bytes]:
    edge = re.escape(separator)
    return pattern(rf' *+(?:["`]((?:[^"`]|"")*+)["`] *+|((?:(?!{edge}).)*+)){edge}')
