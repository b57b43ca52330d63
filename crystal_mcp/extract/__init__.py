"""Derives notes and tables from sessions. A new extractor is one module and one line here.

`base` says what an extractor is, `running` feeds them the sessions that changed, and
`summaries` is the part that needs a language model.
"""

from typing import NamedTuple


class Registration(NamedTuple):
    path: str
    """The class, named and not imported, so that an import with nothing new loads none."""
    version: int
    """Raise it when the rules change, and every stored session is read again."""


# They read and save in this order.
EXTRACTORS = {
    "fixes": Registration("crystal_mcp.extract.fixes.mining:FixCards", 1),
}
