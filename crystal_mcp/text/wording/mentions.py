"""Finds the files and identifiers that a piece of prose mentions."""

import re

from crystal_mcp.text.terms import STOP_WORDS

LONGEST_TOKEN = 300

_TOKEN = re.compile(r"[\w./\\~:@*{}<>$-]+", re.ASCII)
_WORD = re.compile(r"\b[A-Za-z_]\w{4,79}\b", re.ASCII)
# `TypeScript` is a product, and `InvalidCartTotal` a name.
_IDENTIFIER = re.compile(r"[A-Za-z]_[A-Za-z]|^[a-z]{2,}[A-Z]\w*[a-z]|(?:[A-Z]+[a-z\d]+){3}")
_TWO_HUMPS = re.compile(r"(?:[A-Z]+[a-z\d]+){2}|[A-Z][a-z]+[A-Z]+")
_FILE = re.compile(r"([\w./-]*\w\.([A-Za-z]+))(?::\d[\d:-]*)?", re.ASCII)
_EXTENSIONS = frozenset(
    """bash c cc cfg cjs clj cpp cs css dart ex exs go gradle graphql h hpp hs html ini ipynb java
    js json jsx kt lua md mdx mjs ml php pl proto ps1 py rb rs rst scala scss sh sql svelte swift tf
    toml ts tsx txt vue xml yaml yml zig""".split()
)
_LIBRARIES = (
    "node.js",
    "next.js",
    "vue.js",
    "nuxt.js",
    "react.js",
    "three.js",
    "chart.js",
    "d3.js",
)


def files(text: str) -> list[str]:
    """Paths as they were written, less any line number. Patterns and URLs are not files."""
    found = (_FILE.fullmatch(token) for token in _tokens(text) if "." in token)
    paths = (file[1] for file in found if file and file[2] in _EXTENSIONS)
    return [path for path in dict.fromkeys(paths) if path.lower() not in _LIBRARIES]


def names(text: str) -> list[str]:
    """Words that can only be code, and capitalised ones that are called or set in backticks."""
    found = []
    for token in _TOKEN.finditer(text):
        if token[0].isalpha() and token[0].islower():  # most words
            continue
        if len(token[0]) > LONGEST_TOKEN or "/" in token[0] or "*" in token[0] or files(token[0]):
            continue
        is_code = text.startswith(("(", "`"), token.end()) or text.endswith("`", 0, token.start())
        for word in _WORD.findall(token[0]):
            if _IDENTIFIER.search(word) or (is_code and _TWO_HUMPS.fullmatch(word)):
                found.append(word)
    # The index has no term for a name that spells a small word, such as `t_h_e`.
    return [
        name for name in dict.fromkeys(found) if name.replace("_", "").lower() not in STOP_WORDS
    ]


def _tokens(text: str) -> list[str]:
    tokens = (token for token in _TOKEN.findall(text) if len(token) <= LONGEST_TOKEN)
    return [token.replace("\\", "/").lstrip("@").rstrip(".:") for token in tokens]
