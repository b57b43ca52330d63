"""Which projects leave this machine, and for whom.

The choices also tell a user's other machines which keys are one project. Each state of such a link
is kept as a choice that shares nothing, since no teammate can read a user's choices. Only the links
of a project that is shared are sent, and they hold only keys.
"""

from collections.abc import Mapping
from dataclasses import replace
from typing import get_args

from msgspec import DecodeError, json

from crystal_mcp.errors import InvalidInput
from crystal_mcp.models.notes import QUOTING_KINDS
from crystal_mcp.models.sync import GLOBAL, Audience, Choice
from crystal_mcp.store import exclusions, projects
from crystal_mcp.store.db import Connection, column, json_list, one, rows
from crystal_mcp.store.projects import links
from crystal_mcp.sync import outbox

LINK_PREFIX = "link "


def listed(db: Connection, condition: str = "audience != 'nobody'") -> list[Choice]:
    select = f"SELECT key, name, audience, conversations FROM sync_projects WHERE {condition}"
    return [
        Choice(key, name, audience, bool(conversations))
        for key, name, audience, conversations in rows(db, select + " ORDER BY name, key")
    ]


def unsent(db: Connection) -> list[Choice]:
    """Choices that take something back or share nothing, and have yet to reach the server."""
    return listed(db, "version IS NULL") + _unsent_links(db)


def allows(db: Connection, note: int) -> bool:
    """A change to a teammate's note is for the team, so it needs that choice.

    A lesson quotes a conversation, and so waits for an edit. Machines that get the conversation
    extract it themselves, and need it only once it has been retired, superseded or restored.
    """
    select = """SELECT 1 FROM notes
        JOIN sync_projects ON key = shared_under
        WHERE id = ? AND (audience = 'team' OR audience = 'private' AND NOT instr(uuid, '@'))
        AND (edited != '[]' OR source_type NOT IN (SELECT value FROM json_each(?))
            OR conversations AND (retired OR superseded_by OR EXISTS (
                SELECT 1 FROM note_revisions WHERE note_id = id AND reason = 'restored')))"""
    is_shared = one(db, select, note, json_list(QUOTING_KINDS))
    return bool(is_shared) and not (exclusions.covers_note(db, note) or _has_left_team(db, note))


def _has_left_team(db: Connection, note: int) -> bool:
    """Whether its conversation went on under another remote, which the team does not get."""
    select = """WITH team AS (SELECT key FROM sync_projects WHERE audience = 'team')
        SELECT 1 FROM notes n JOIN sessions s ON s.uid = n.conversation_uid
        WHERE n.id = ? AND n.shared_under IN team AND n.scope = 'project'
            AND s.project_key NOT IN team AND n.project_key GLOB 'git:*'"""
    return bool(one(db, select, note))


def for_project(
    db: Connection, typed: str | None, audience: Audience, conversations: bool
) -> list[Choice]:
    """A choice for each of a project's keys. None stands for the global notes.

    What was recorded under another remote may be for another team. So it is narrowed along with
    the rest, but is shared more widely only when its own key or folder is named.
    """
    if typed is None:
        return [Choice(GLOBAL, GLOBAL, audience, conversations)]
    keys = projects.one(db, typed)
    projects.record_folder(db, typed)
    name = projects.label_of(db, keys) or typed
    earlier = {choice.key: choice for choice in listed(db, "true")}
    meant = keys if audience == "nobody" else _keys_to_share(db, typed, keys)
    chosen = [Choice(key, name, audience, conversations) for key in meant]
    for key in keys:
        if key in earlier and key not in meant:
            narrowed = _narrower(earlier[key], chosen[0])
            if narrowed != earlier[key]:
                chosen.append(narrowed)
    return chosen


def _keys_to_share(db: Connection, typed: str, keys: list[str]) -> list[str]:
    """Those of its folders, and those of the one remote that is meant."""
    remotes = dict(rows(db, "SELECT key, remote FROM project_keys WHERE remote IS NOT NULL"))
    remote_of = {key: remotes.get(key, key) for key in keys if key.startswith("git:")}
    is_one_key = bool(projects.folder_meant(typed)) or typed.strip() in keys
    if not is_one_key and len(set(remote_of.values())) > 1:
        choices = "".join(f"\n  {key}  {remotes.get(key, '')}" for key in remote_of)
        raise InvalidInput(
            f"{typed} has had several remotes, which may be for different teams. "
            f"Give the folder or the key of the one to share:{choices}"
        )
    meant = remote_of.get(keys[0]) if is_one_key else next(iter(remote_of.values()), None)
    return [key for key in keys if remote_of.get(key, meant) == meant]


def _narrower(choice: Choice, other: Choice) -> Choice:
    audience = min(choice.audience, other.audience, key=get_args(Audience).index)
    conversations = choice.conversations and other.conversations
    return replace(choice, audience=audience, conversations=conversations)


def keep(db: Connection, choice: Choice, version: str | None) -> None:
    db.execute(
        """INSERT INTO sync_projects VALUES (?1, ?2, ?3, ?4, ?5, ?4) ON CONFLICT DO UPDATE SET
        (name, audience, conversations, version) = (?2, ?3, ?4, ?5),
        had_conversations = had_conversations OR ?4""",
        (*vars(choice).values(), version),
    )
    if choice.audience != "nobody":  # the server may have dropped it all in between
        outbox.add_project(db, choice.key)
    _receive_link(db, choice)


def are_current(db: Connection, shared: Mapping[Choice, str]) -> bool:
    return _versions(db) == {choice.key: version for choice, version in shared.items()}


def narrow(db: Connection, shared: Mapping[Choice, str]) -> None:
    """A server that has gone back in time may hold a choice that the user has since narrowed."""
    own = {choice.key: choice for choice in listed(db, "true")}
    for theirs in shared:
        both = _narrower(theirs, own.get(theirs.key, theirs))
        if both != theirs:
            keep(db, both, None)


def adopt(db: Connection, shared: Mapping[Choice, str]) -> None:
    """Take over the server's choices, except where an unsharing here has not been sent yet."""
    versions = _versions(db)
    for choice, version in shared.items():
        if versions.pop(choice.key, "") not in (version, None):
            keep(db, choice, version)
    lost = [(key,) for key, version in versions.items() if version]
    db.executemany("DELETE FROM sync_projects WHERE key = ?", lost)
    projects.catch_up(db)


def _versions(db: Connection) -> dict[str, str | None]:
    return dict(rows(db, "SELECT key, version FROM sync_projects"))


def _unsent_links(db: Connection) -> list[Choice]:
    shared = column(db, "SELECT key FROM sync_projects WHERE audience != 'nobody'")
    keys = {key for each in shared for key in projects.keys_ever_joined(db, each)}
    sent = set(column(db, "SELECT key FROM sync_projects WHERE key GLOB ? || '*'", LINK_PREFIX))
    select = "SELECT key, other, is_joined, changed_at FROM project_links ORDER BY changed_at"
    encoded = (
        LINK_PREFIX + json.encode(link).decode() for link in rows(db, select) if link[0] in keys
    )
    return [Choice(key, "", "nobody") for key in encoded if key not in sent]


def _receive_link(db: Connection, choice: Choice) -> None:
    """Adopts the link between projects that a choice stands for. Ignores any other choice."""
    if not choice.key.startswith(LINK_PREFIX):
        return
    try:
        link = json.decode(choice.key.removeprefix(LINK_PREFIX), type=tuple[str, str, int, int])
    except DecodeError:
        return
    key, other, is_joined, changed_at = link
    if key < other and 0 <= changed_at < 1 << 53:
        links.adopt(db, key, other, bool(is_joined), changed_at)
