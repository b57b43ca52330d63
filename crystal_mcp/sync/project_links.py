"""Tells a user's other machines which keys are one project.

Each state of a link is kept among the user's choices, which no teammate can read, as a choice
that shares nothing. Only the links of a project that is shared are sent, and they hold only keys.
"""

from msgspec import DecodeError, json

from crystal_mcp.models.sync import Choice
from crystal_mcp.store import projects
from crystal_mcp.store.db import Connection, column, rows
from crystal_mcp.store.projects import links

PREFIX = "link "


def unsent(db: Connection) -> list[Choice]:
    shared = column(db, "SELECT key FROM sync_projects WHERE audience != 'nobody'")
    keys = {key for each in shared for key in projects.keys_ever_joined(db, each)}
    sent = set(column(db, "SELECT key FROM sync_projects WHERE key GLOB ? || '*'", PREFIX))
    select = "SELECT key, other, is_joined, changed_at FROM project_links ORDER BY changed_at"
    encoded = (PREFIX + json.encode(link).decode() for link in rows(db, select) if link[0] in keys)
    return [Choice(key, "", "nobody") for key in encoded if key not in sent]


def receive(db: Connection, choice: Choice) -> None:
    """Any other choice is passed over."""
    if not choice.key.startswith(PREFIX):
        return
    try:
        link = json.decode(choice.key.removeprefix(PREFIX), type=tuple[str, str, int, int])
    except DecodeError:
        return
    key, other, is_joined, changed_at = link
    if key < other and 0 <= changed_at < 1 << 53:
        links.adopt(db, key, other, bool(is_joined), changed_at)
