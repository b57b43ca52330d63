"""Turns stored text into HTML. Whatever the text holds, only our own tags come out."""

import re
from collections.abc import Iterator, Sequence
from difflib import SequenceMatcher
from functools import cache
from itertools import groupby

from markdown_it import MarkdownIt
from markdown_it.renderer import RendererHTML
from markdown_it.token import Token
from markdown_it.utils import EnvType, OptionsDict
from markupsafe import Markup, escape
from pygments import highlight
from pygments.formatters import HtmlFormatter
from pygments.lexers import get_all_lexers, get_lexer_by_name

from crystal_mcp.search.query import Query
from crystal_mcp.search.snippets import highlights

# Some lexers take quadratic time, and so does comparing lines.
LONGEST_HIGHLIGHTED = 3000
MOST_LINES_COMPARED = 400
# Each may open a link, and 8,000 of them take 0.4 s. So many mean pasted data, not prose.
MOST_BRACKETS = 300

_FORMATTER = HtmlFormatter(nowrap=True)
_WEB_LINK = re.compile("https?://", re.I)
_PATCH_FRAME = re.compile(r"^\*\*\* (?:Begin|End) Patch\n?|^@@\n", re.M)
_BACKTICKS = re.compile("(?<!`)`([^`]{1,120})`(?!`)")
_LINE_KINDS = {"+": "added", "-": "removed", "@": "place", "*": "place"}


class _Renderer(RendererHTML):
    def link_open(
        self, tokens: Sequence[Token], index: int, options: OptionsDict, env: EnvType
    ) -> str:
        """Agents also link to files, which would lead to our own pages."""
        address = str(tokens[index].attrs["href"])
        if _WEB_LINK.match(address):
            return f'<a href="{escape(address)}" rel="noreferrer">'
        return f'<a title="{escape(address)}">'

    def table_open(self, *_: object) -> str:
        return '<table tabindex="0">'  # a wide one scrolls, by keyboard too


def markdown(text: str) -> Markup:
    if text.count("[") > MOST_BRACKETS:
        return Markup("<pre>{}</pre>").format(text)
    return Markup(_parser().render(text))


def code(text: str, language: str) -> Markup:
    if (language := language.lower()) in ("diff", "patch"):
        return diff(text)
    if len(text) > LONGEST_HIGHLIGHTED or language not in _languages():
        return escape(text)
    return Markup(highlight(text, get_lexer_by_name(language), _FORMATTER).removesuffix("\n"))


def diff(patch: str) -> Markup:
    lines = _PATCH_FRAME.sub("", patch).splitlines()
    if [line for line in lines if line.startswith("*** ")] == lines[:1]:
        del lines[:1]  # the one file is named above the diff
    return Markup().join(
        Markup('<span class="line {}">{}\n</span>').format(
            _LINE_KINDS.get(line[:1], ""), line.removeprefix("*** ")
        )
        for line in _narrowed(lines)
    )


def marked(text: str, query: Query) -> Markup:
    """A short text, with the query's words in `<mark>`."""
    html, done = Markup(), 0
    for start, stop in highlights(text, query):
        if stop > (start := max(start, done)):
            html += Markup("{}<mark>{}</mark>").format(text[done:start], text[start:stop])
            done = stop
    return ticked(html + text[done:])


def ticked(text: str) -> Markup:
    """A title or an excerpt, of whose Markdown only `code` is worth showing."""
    return Markup(_BACKTICKS.sub(r"<code>\1</code>", str(escape(text))))


def _narrowed(lines: list[str]) -> Iterator[str]:
    """An edit is stored as all of its old lines, then all of its new. Most are often the same."""
    for changed, group in groupby(lines, lambda line: line.startswith(("-", "+"))):
        run = list(group)
        if not changed or len(run) > MOST_LINES_COMPARED:
            yield from run
            continue
        old, new = ([line[1:] for line in run if line[0] == sign] for sign in "-+")
        for step, start, stop, new_start, new_stop in SequenceMatcher(None, old, new).get_opcodes():
            yield from ((" " if step == "equal" else "-") + line for line in old[start:stop])
            if step != "equal":
                yield from ("+" + line for line in new[new_start:new_stop])


@cache
def _parser() -> MarkdownIt:
    options = {
        "html": False,
        "breaks": True,
        "highlight": lambda text, language, _: str(code(text, language)),
    }
    # Without the rule for images, one is shown as a link and nothing is fetched.
    return MarkdownIt("js-default", options, renderer_cls=_Renderer).disable("image")


@cache
def _languages() -> set[str]:
    return {alias for _, aliases, _, _ in get_all_lexers(plugins=False) for alias in aliases}
