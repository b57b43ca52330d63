"""Keeps the fixes found in sessions as notes: one for each error in each project."""

from dataclasses import replace
from uuid import NAMESPACE_URL, uuid5

from crystal_mcp.extract.fixes import finding
from crystal_mcp.extract.fixes.finding import Fix
from crystal_mcp.extract.summaries.material import origin_of
from crystal_mcp.models.notes import Content, Evidence, Origin, Snippet
from crystal_mcp.notes import reading, writing
from crystal_mcp.store import tombstones
from crystal_mcp.store.db import Connection, column, one, rows
from crystal_mcp.store.encoding import row_id, unpack
from crystal_mcp.store.pool import Store
from crystal_mcp.text.signatures import is_specific, signature

SESSIONS_AT_ONCE = 100
MOST_EVIDENCE = 20

Mined = tuple[int, int, list[tuple[Content, Origin]]]
"""A session, the revision that was read, and its cards."""


async def catch_up(store: Store) -> None:
    # Oldest first, so that the latest fix of an error is the one that stands.
    due = "SELECT id FROM unmined JOIN sessions ON id = session_id ORDER BY last_at, uid"
    while sessions := await store.read(column, due):
        for first in range(0, len(sessions), SESSIONS_AT_ONCE):
            mined = await store.read(_mine, sessions[first : first + SESSIONS_AT_ONCE])
            await store.write(_save, mined)


def _mine(db: Connection, sessions: list[int]) -> list[Mined]:
    select = """SELECT s.id, position, revision, conversation_id AND repeated_in IS NULL
        FROM json_each(?) due JOIN unmined ON session_id = due.value
        JOIN sessions s ON s.id = session_id JOIN documents d ON d.id = s.id ORDER BY due.key"""
    mined: list[Mined] = []
    for session, position, revision, shown in rows(db, select, str(sessions)):
        found = finding.find(db, session, max(position - finding.AFTERWORD, 0)) if shown else []
        mined.append((session, revision, [_card(db, session, fix) for fix in found]))
    return mined


def _card(db: Connection, session: int, fix: Fix) -> tuple[Content, Origin]:
    origin = origin_of(db, session, "extracted-fix")
    passed = one(db, "SELECT at FROM messages WHERE id = ?", row_id(session, fix.passed_at))
    root = one(
        db,
        "SELECT c.uid FROM sessions s JOIN sessions c ON c.id = s.conversation_id WHERE s.id = ?",
        session,
    )

    def quote(position: int) -> str:
        if position in (fix.failed_at, fix.passed_at):
            outcome = f"failed: {fix.errors[0]}" if position == fix.failed_at else "passed"
            return f"`{fix.command[:80]}` {outcome}"[:200]
        files, body = one(
            db, "SELECT files, body FROM messages WHERE id = ?", row_id(session, position)
        )
        return " ".join((f"Edited {relative(files)}" if files else unpack(body)[:400]).split())[
            :160
        ]

    def relative(path: str) -> str:
        return path.replace(f"{origin.cwd}/", "")

    steps = [f"Changed {', '.join(map(relative, fix.files))}."] if fix.files else []
    steps += [f"Ran `{change.text}`." for change in fix.changes if not change.path]
    content = Content(
        title=fix.title,
        summary=fix.explanation or f"`{fix.command}` failed, and passed after this change.",
        outcome_type="fix",
        root_cause=fix.explanation or None,
        resolution=" ".join(steps),
        code_snippets=[Snippet(text, "diff", path) for path, text in fix.changes if path],
        error_signatures=fix.errors,
        files_touched=fix.files,
        evidence=[Evidence(origin.conversation_uid or "", at, quote(at)) for at in fix.evidence],
    )
    return content, replace(origin, at=passed or origin.at, conversation_uid=root)


def _save(db: Connection, mined: list[Mined]) -> None:
    for session, revision, cards in mined:
        if revision == one(db, "SELECT revision FROM documents WHERE id = ?", session):
            db.execute("DELETE FROM unmined WHERE session_id = ?", (session,))
            for content, origin in cards:
                _keep(db, content, origin)


def _keep(db: Connection, content: Content, origin: Origin) -> None:
    error = signature(content.error_signatures[0])
    subject = error if is_specific(error) else f"{error} {origin.at}"
    uuid = str(uuid5(NAMESPACE_URL, f"crystal:fix:{origin.project_key}:{subject}"))
    if tombstones.has(db, "note", uuid):
        return
    if not (known := one(db, "SELECT id, at FROM notes WHERE uuid = ?", uuid)):
        writing.create(db, content, origin, uuid)
        return
    id, at = known
    stored = reading.content(db, id)
    newer, older = (content, stored) if origin.at >= at else (stored, content)
    # A fork tells the same story again under another id.
    told = {(proof.position, proof.quote) for proof in newer.evidence}
    more = [proof for proof in older.evidence if (proof.position, proof.quote) not in told]
    both = replace(newer, evidence=[*newer.evidence, *more][:MOST_EVIDENCE])
    if newer is content:
        writing.refresh(db, id, both, origin)
    else:
        writing.revise(db, id, both, "met again")
