"""Keeps the fixes found in sessions as notes: one for each error in each project."""

from dataclasses import replace
from uuid import NAMESPACE_URL, uuid5

from crystal_mcp.extract.base import Extractor, StoredSession
from crystal_mcp.extract.fixes import finding
from crystal_mcp.extract.fixes.finding import Fix
from crystal_mcp.extract.summaries.material import origin_of
from crystal_mcp.models.notes import Content, Evidence, Origin, Snippet
from crystal_mcp.notes import reading, writing
from crystal_mcp.store import tombstones
from crystal_mcp.store.db import Connection, one
from crystal_mcp.store.encoding import row_id, unpack
from crystal_mcp.text.signatures import is_specific, signature

MOST_EVIDENCE = 20

Cards = list[tuple[Content, Origin]]


class FixCards(Extractor[Cards]):
    def read(self, session: StoredSession) -> Cards:
        if session.is_synced_copy or not session.until:
            return []
        found = finding.find(session.db, session.id, max(session.since - finding.AFTERWORD, 0))
        return [_card(session.db, session.id, fix) for fix in found]

    def save(self, db: Connection, session: StoredSession, found: Cards) -> None:
        for content, origin in found:
            _keep(db, content, origin)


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
