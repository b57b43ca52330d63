"""Imports histories, and shows what was stored in forms that tests can compare."""

from collections import defaultdict
from contextlib import closing

from crystal_mcp.api import Crystal
from crystal_mcp.config import Config
from crystal_mcp.interfaces.demo.transcripts import ClaudeSession, CodexSession
from crystal_mcp.store.db import connect, rows
from crystal_mcp.store.encoding import split_id, unpack

_BY_DOCUMENT = {
    "sessions": """SELECT id << 24, source, parent_uid, lineage, project_key, project_name, cwd,
        branch, title, opening, message_count, prose_count, first_at, last_at,
        (SELECT uid FROM sessions WHERE id = s.repeated_in),
        (SELECT uid FROM sessions WHERE id = s.conversation_id) FROM sessions s""",
    "documents": "SELECT id << 24, length, stale_from, words, passages FROM documents",
    "messages": """SELECT id, hidden, role, at, tool, action, failed, exit_code, files, body
        FROM messages""",
    "passages": "SELECT * FROM passages",
    "touched_files": "SELECT document_id << 24, path, action, position FROM touched_files",
    "prose_index": "SELECT doc, offset, term FROM prose_postings",
    "output_index": "SELECT doc, term FROM output_postings",
}


def contents(folder):
    """The sessions and their indexes, without the row ids and times that differ between runs."""
    found = defaultdict(list)
    with closing(connect(folder)) as db:
        assert db.pragma("integrity_check") == "ok"
        uids = dict(rows(db, "SELECT id, uid FROM sessions"))
        for table, select in _BY_DOCUMENT.items():
            for id, *values in rows(db, select + " ORDER BY 1, 2"):
                document, number = split_id(id)
                found[table, uids.get(document, document)].append((number, *values))
    return dict(found)


async def fresh_import(folder, *paths):
    """The contents of a new store, after it read each of `paths` or else the whole home."""
    async with Crystal(Config(folder)) as crystal:
        for path in paths or [None]:
            assert not (await crystal.import_conversations(path)).problems
    return contents(folder)


def write_large_history(home):
    """Large enough to be imported by several processes."""
    for number in range(24):
        session = (ClaudeSession, CodexSession)[number % 2](home)
        for turn in range(40):
            session.user(f"Question {number} {turn}").shell("make", f"step{turn} done\n" * 1500)


def archived(crystal):
    """The text of every stored message, hidden ones too."""
    with closing(connect(crystal.config.folder)) as db:
        return [unpack(body) for (body,) in rows(db, "SELECT body FROM messages ORDER BY id")]


async def shown(crystal, id):
    """Import what is new, and give one conversation as pairs of type and text."""
    assert not (await crystal.import_conversations()).problems
    messages = (await crystal.conversation(id)).messages
    return [(message.type, message.thinking or message.content) for message in messages]


async def texts(crystal, id):
    return [text for _, text in await shown(crystal, id)]


async def listed(crystal):
    """Import what is new, and give the ids of the conversations."""
    assert not (await crystal.import_conversations()).problems
    return {conversation.id for conversation in (await crystal.conversations(limit=100)).items}


async def found(crystal, query):
    return [hit.conversation_id for hit in (await crystal.search(query)).hits]
