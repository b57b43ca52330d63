"""The manual stays true. `python -m tests.test_docs` writes the reference page again."""

import asyncio
import re
from pathlib import Path

import click
from fastmcp import Client

from crystal_mcp.cli.root import crystal as root
from crystal_mcp.config import VARIABLES
from crystal_mcp.server.app import without_background_work

CHECKOUT = Path(__file__).parent.parent
REFERENCE = CHECKOUT / "docs/reference.md"
PAGES = [CHECKOUT / "README.md", *sorted((CHECKOUT / "docs").glob("*.md"))]


def commands(group=root, path="crystal"):
    context = click.Context(group)
    for name in group.list_commands(context):
        yield f"{path} {name}", (command := group.get_command(context, name))
        if isinstance(command, click.Group):
            yield from commands(command, f"{path} {name}")


async def reference():
    lines = ["# Reference", "", "## Commands", ""]
    lines += [
        "`crystal COMMAND --help` explains each option. Piped output is JSON, as with `--json`.",
        "Errors go to standard error, with exit status 1.",
        *("", "| Command | Does | Options |", "|---|---|---|"),
    ]
    for path, command in commands():
        usage = " ".join([path, *command.collect_usage_pieces(click.Context(command))[1:]])
        usage = usage.replace(" [COMMAND] [ARGS]...", "").replace(" COMMAND [ARGS]...", "")
        names = (p.opts[-1] for p in command.params if isinstance(p, click.Option))
        options = " ".join(f"`{name}`" for name in names if name != "--json")
        cells = f"`{usage}`".replace("|", r"\|"), command.get_short_help_str(200), options
        lines.append(f"| {' | '.join(cells)} |")
    lines += [
        *("", "## MCP tools", ""),
        "A result's first text block is JSON of under 16 KB. Notices, if any, are in a second.",
        *("", "| Tool | Does | Arguments |", "|---|---|---|"),
    ]
    async with Client(without_background_work(Path("unused"))) as client:
        for tool in await client.list_tools():
            schema = tool.input_schema
            needed = schema.get("required", ())
            names = (f"`{name}{'' if name in needed else '?'}`" for name in schema["properties"])
            lines.append(
                f"| `{tool.name}` | {' '.join(tool.description.split())} | {' '.join(names)} |"
            )
    return "\n".join([*lines, ""])


async def test_the_reference_is_what_the_code_gives():
    assert REFERENCE.read_text("utf-8") == await reference()


def test_every_link_leads_to_a_file():
    links = [
        page.parent / target
        for page in PAGES
        for target in re.findall(r"\]\((?!https?:|#)([^)#]+)", page.read_text("utf-8"))
    ]

    assert links and [link for link in links if not link.exists()] == []


def test_every_command_in_the_manual_exists():
    known = {path.split()[1] for path, _ in commands()}
    texts = (page.read_text("utf-8") for page in PAGES)
    code = " ".join(
        piece for text in texts for piece in re.findall(r"(?s)```sh.*?```|`[^`\n]+`", text)
    )

    assert set(re.findall(r"(?<![\w-])(?<!add )crystal ([a-z]+)\b", code)) - known == set()


def test_every_setting_is_documented():
    page = (CHECKOUT / "docs/settings.md").read_text("utf-8")

    assert [
        key for key in VARIABLES if re.sub(r"(?<=Folders\.).*", "SOURCE", key) not in page
    ] == []


if __name__ == "__main__":
    REFERENCE.write_text(asyncio.run(reference()), "utf-8")
