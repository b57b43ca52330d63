"""Imports point one way. Those inside functions and those for type checking count too."""

import ast
from pathlib import Path

import pytest

import crystal_mcp

PACKAGE = Path(crystal_mcp.__file__).parent

# A part may import those on the lines below its own, and none beside it.
LAYERS = """
    __main__
    interfaces
    api
    sync maintenance
    ingest
    memory forgetting
    extract
    search
    notes llm
    store
    sources
    config projects redact models
    system text
    errors
    __init__
"""
DEPTH = {part: n for n, line in enumerate(LAYERS.splitlines()) for part in line.split()}
CONFINED = {
    "fastmcp": {"interfaces"},
    "starlette": {"interfaces"},
    "uvicorn": {"interfaces"},
    "click": {"interfaces"},
    "pydantic_ai": {"llm"},
    "psycopg": {"sync"},
    "PySide6": {"interfaces"},
}


def part_of(file):
    return file.relative_to(PACKAGE).parts[0].removesuffix(".py")


def imported_by(code):
    for node in ast.walk(ast.parse(code)):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            yield from (f"{node.module}.{alias.name}" for alias in node.names)


def is_allowed(part, name):
    top, _, rest = name.partition(".")
    if top != "crystal_mcp":
        return part in CONFINED.get(top, {part})
    other = rest.partition(".")[0]
    return other == part or DEPTH.get(other, DEPTH["__init__"]) > DEPTH[part]


def breaches(part, code):
    return [name for name in imported_by(code) if not is_allowed(part, name)]


def test_every_part_has_a_layer():
    assert set(map(part_of, PACKAGE.rglob("*.py"))) == set(DEPTH)


def test_imports_point_downwards():
    found = {
        str(file.relative_to(PACKAGE)): names
        for file in PACKAGE.rglob("*.py")
        if (names := breaches(part_of(file), file.read_text("utf-8")))
    }
    assert found == {}


@pytest.mark.parametrize(
    ("part", "code"),
    [
        ("store", "from crystal_mcp import forgetting"),
        ("store", "import crystal_mcp.api.notes"),
        ("notes", "def late():\n    from crystal_mcp.search.rank import Ranker"),
        ("notes", "from crystal_mcp.llm import chat"),
        ("api", "from starlette.requests import Request"),
        ("extract", "import pydantic_ai"),
    ],
)
def test_a_wrong_import_is_caught(part, code):
    assert len(breaches(part, code)) == 1
