"""Every command, MCP tool, route and setting."""

import asyncio
import json

import click
import msgspec
from fastmcp import Client

from crystal_mcp.api import Crystal
from crystal_mcp.config import PREFIX, VARIABLES, Settings
from crystal_mcp.interfaces.cli.root import crystal as root
from crystal_mcp.interfaces.mcp.app import create
from crystal_mcp.interfaces.rest.routes import ROUTES
from crystal_mcp.text.values import dig
from tests.manual import page, table

BOUNDS = {"minimum": "from", "exclusiveMinimum": "above", "maximum": "to"}
KINDS = {"string": "text", "array": "a list", "boolean": "`true`, `false`"}


def text():
    return page(
        "# Reference",
        "[Commands](#commands), [MCP tools](#mcp-tools), [routes](#routes), [settings](#settings).",
        "## Commands",
        "`crystal COMMAND --help` explains each option. Piped output is JSON, as with `--json`.\n"
        "Errors go to standard error, with exit status 1.",
        table(["Command", "Does", "Options"], (_command(*found) for found in commands())),
        "## MCP tools",
        "A result's first text block is JSON of under 16 KB. Notices, if any, are in a second.",
        table(["Tool", "Does", "Arguments"], map(_tool, asyncio.run(_tools()))),
        "## Routes",
        "Under `/api`. [REST](rest.md) has the token and the shape of an answer.",
        table(["Route", "Does"], ((f"`{r.method} {r.path}`", r.summary) for r in ROUTES)),
        "## Settings",
        "[Settings](settings.md) says what each means.",
        table(["Key", "Variable", "Takes", "Default"], map(_setting, VARIABLES)),
    )


def commands(group=root, path="crystal"):
    context = click.Context(group)
    for name in group.list_commands(context):
        yield f"{path} {name}", (command := group.get_command(context, name))
        if isinstance(command, click.Group):
            yield from commands(command, f"{path} {name}")


def _command(path, command):
    usage = " ".join([path, *command.collect_usage_pieces(click.Context(command))[1:]])
    usage = usage.replace(" [COMMAND] [ARGS]...", "").replace(" COMMAND [ARGS]...", "")
    names = (p.opts[-1] for p in command.params if isinstance(p, click.Option))
    options = " ".join(f"`{name}`" for name in names if name != "--json")
    return f"`{usage}`", command.get_short_help_str(200), options


async def _tools():
    async with Client(create(Crystal("unused"))) as client:
        return await client.list_tools()


def _tool(tool):
    schema = tool.input_schema
    needed = schema.get("required", ())
    names = (f"`{name}{'' if name in needed else '?'}`" for name in schema["properties"])
    return f"`{tool.name}`", " ".join(tool.description.split()), " ".join(names)


def _setting(key):
    section, _, name = key.rpartition(".")
    if section == "sourceFolders":
        takes = "folders, as in `PATH`"
    else:
        shapes = msgspec.json.schema(Settings)["$defs"]
        schema = shapes[section.capitalize() or "Settings"]["properties"][name]
        schema = schema.get("anyOf", [schema])[0]
        bounds = (f"{word} {schema[bound]:,}" for bound, word in BOUNDS.items() if bound in schema)
        choices = ", ".join(f"`{choice}`" for choice in schema.get("enum", ()))
        takes = choices or " ".join(bounds) or KINDS[schema["type"]]
    default = dig(msgspec.to_builtins(Settings()), *key.split("."))
    shown = "" if default in (None, "", []) else f"`{json.dumps(default).strip(chr(34))}`"
    return f"`{key}`", f"`{PREFIX}{VARIABLES[key]}`", takes, shown
