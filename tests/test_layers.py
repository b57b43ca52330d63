"""Imports point one way. Those inside functions and those for type checking count too."""

import ast
from collections import defaultdict
from functools import cache
from graphlib import CycleError, TopologicalSorter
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
# The same holds for the rooms of `interfaces`.
ROOMS = """
    cli
    leader demo clients
    dashboard mcp
    rest
    operations wire assets logs
    __init__
"""
CONFINED = {
    "fastmcp": {"interfaces.mcp"},
    "starlette": {"interfaces.rest", "interfaces.dashboard", "interfaces.mcp.http"},
    "uvicorn": {"interfaces.dashboard"},
    "click": {"interfaces.cli"},
    "rich": {"interfaces.cli"},
    "PySide6": {"interfaces.dashboard.desktop"},
    "pydantic_ai": {"llm"},
    "psycopg": {"sync"},
}


def depths(layers, prefix=""):
    return {prefix + name: n for n, line in enumerate(layers.splitlines()) for name in line.split()}


PARTS, INTERFACES = depths(LAYERS), depths(ROOMS, "interfaces.")


@cache
def modules():
    """The code of each module, by a name such as `store.db` or `store.__init__`."""
    return {
        ".".join(file.relative_to(PACKAGE).with_suffix("").parts): file.read_text("utf-8")
        for file in PACKAGE.rglob("*.py")
    }


def imported_by(code):
    for node in ast.walk(ast.parse(code)):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            yield from (f"{node.module}.{alias.name}" for alias in node.names)


def module_of(name):
    """Where an imported name, such as `crystal_mcp.store.db.one`, is defined."""
    parts = name.split(".")[1:]
    while True:
        for module in ".".join(parts), ".".join([*parts, "__init__"]):
            if module in modules():
                return module
        parts.pop()


def start_of(module, length):
    return ".".join(module.split(".")[:length])


def is_allowed(module, name):
    library = name.partition(".")[0]
    if library != "crystal_mcp":
        rooms = CONFINED.get(library, {module})
        return any(f"{module}.".startswith(f"{room}.") for room in rooms)
    if module == "__init__":  # it names the public classes, and loads each only when asked
        return True
    for length, depth in (1, PARTS), (2, INTERFACES):
        ours, theirs = start_of(module, length), start_of(module_of(name), length)
        if ours != theirs and ours in depth:
            return depth[theirs] > depth[ours]
    return True


def breaches(module, code):
    return [name for name in imported_by(code) if not is_allowed(module, name)]


def check_rooms_for_circles(code_by_module):
    """Within any package, two folders may not import each other, nor by way of others."""
    needs = defaultdict(set)
    for module, code in code_by_module.items():
        for name in imported_by(code):
            if module != "__init__" and name.startswith("crystal_mcp."):
                ours, theirs = module.split(".")[:-1], module_of(name).split(".")[:-1]
                for length, (one, other) in enumerate(zip(ours, theirs, strict=False), 1):
                    if one != other:
                        needs[".".join(ours[:length])].add(".".join(theirs[:length]))
                        break
    TopologicalSorter(needs).prepare()


def test_every_part_and_every_interface_has_a_layer():
    assert {start_of(module, 1) for module in modules()} == set(PARTS)
    rooms = {start_of(module, 2) for module in modules() if module.startswith("interfaces.")}
    assert rooms == set(INTERFACES)


def test_imports_point_downwards():
    found = {module: breaches(module, code) for module, code in modules().items()}
    assert {module: names for module, names in found.items() if names} == {}


def test_the_folders_of_a_package_import_one_way():
    check_rooms_for_circles(modules())


def test_a_circle_of_folders_is_caught():
    circle = {
        "extract.fixes.cards": "from crystal_mcp.extract.summaries import jobs",
        "extract.summaries.jobs": "from crystal_mcp.extract.fixes import cards",
    }
    with pytest.raises(CycleError):
        check_rooms_for_circles(circle)


@pytest.mark.parametrize(
    ("module", "code"),
    [
        ("store.db", "from crystal_mcp import forgetting"),
        ("store.db", "import crystal_mcp.api.notes"),
        ("notes.reading", "def late():\n    from crystal_mcp.search.rank import Ranker"),
        ("notes.reading", "from crystal_mcp.llm import chat"),
        ("api.notes", "from starlette.requests import Request"),
        ("extract.base", "import pydantic_ai"),
        ("interfaces.mcp.app", "from crystal_mcp.interfaces.leader import duties"),
        ("interfaces.clients.hook", "import click"),
        ("interfaces.leader.duties", "from fastmcp import FastMCP"),
    ],
)
def test_a_wrong_import_is_caught(module, code):
    assert len(breaches(module, code)) == 1
