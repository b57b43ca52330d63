"""The manual stays true. `python -m tests.test_docs` writes its generated pages again."""

import re
from pathlib import Path

import pytest

from crystal_mcp.config import VARIABLES
from tests import test_layers
from tests.manual import limits, reference

CHECKOUT = Path(__file__).parent.parent
README = CHECKOUT / "README.md"
PAGES = [README, *sorted((CHECKOUT / "docs").glob("*.md"))]
GENERATED = {"reference.md": reference.text, "limits.md": limits.text}


def links(page):
    """Each as a file and a heading."""
    for file, heading in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", page.read_text("utf-8")):
        yield (page.parent / file).resolve() if file else page, heading


def headings(page):
    titles = re.findall(r"^#+ (.+)", page.read_text("utf-8"), re.M)
    return {re.sub(r"[^\w -]", "", title).lower().replace(" ", "-") for title in titles}


@pytest.mark.parametrize("name", GENERATED)
def test_a_generated_page_is_what_the_code_gives(name):
    assert (CHECKOUT / "docs" / name).read_text("utf-8") == GENERATED[name]()


def test_every_link_leads_to_a_file_and_a_heading():
    broken = [
        (page.name, file.name, heading)
        for page in PAGES
        for file, heading in links(page)
        if not file.exists() or (heading and heading not in headings(file))
    ]

    assert broken == []


def test_the_readme_leads_to_every_page():
    assert set(PAGES[1:]) - {file for file, _ in links(README)} == set()


def test_every_command_and_option_in_the_manual_exists():
    options = {
        path: {"--help", *(name for option in command.params for name in option.opts)}
        for path, command in reference.commands()
    }
    code = "\n".join(
        piece
        for page in PAGES
        for piece in re.findall(r"(?s)```sh.*?```|`[^`\n]+`", page.read_text("utf-8"))
    )
    typed = re.findall(r"(?<![\w-])(?<!add )crystal [a-z]+\b[^`#|&)\n]*", code)

    assert typed
    for words in map(str.split, typed):
        known = options.get(" ".join(words[:3])) or options.get(" ".join(words[:2]))
        assert known and {word for word in words if word.startswith("--")} <= known, words


def test_every_setting_is_documented():
    page = (CHECKOUT / "docs/settings.md").read_text("utf-8")

    assert [
        key for key in VARIABLES if re.sub(r"(?<=Folders\.).*", "SOURCE", key) not in page
    ] == []


def test_the_architecture_lists_the_layers_that_are_checked():
    page = (CHECKOUT / "docs/architecture.md").read_text("utf-8")
    listed = re.findall(r"\| (\d+) \| `(\w+)`", page, re.M)
    parts = {part: depth for part, depth in test_layers.PARTS.items() if part[0] != "_"}

    assert {part: int(layer) + 1 for layer, part in listed} == parts


if __name__ == "__main__":
    for name, text in GENERATED.items():
        (CHECKOUT / "docs" / name).write_text(text(), "utf-8", newline="\n")
