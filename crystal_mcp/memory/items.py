"""Turns chosen notes into what an agent reads, within its budget of tokens."""

from dataclasses import replace
from typing import Any

from msgspec import json

from crystal_mcp.llm import usage
from crystal_mcp.memory.recall import Choice
from crystal_mcp.memory.validity import Claim
from crystal_mcp.models.memory import Item, Recall, Superseded, Validity
from crystal_mcp.models.notes import Note, kind_of
from crystal_mcp.notes import relations
from crystal_mcp.store.db import Connection, rows
from crystal_mcp.text import times
from crystal_mcp.text.diffs import Change
from crystal_mcp.text.trimming import shortened

LONGEST_TEXT = 600
MOST_LISTED = 4
NOT_CHECKED = Validity("unknown", "Not checked: it is not about a repository at hand.")
_LEAST_NEEDED_FIRST = (
    "conversations",
    "other_project_memories",
    "global_memories",
    "project_memories",
)


def item(db: Connection, choice: Choice, *, with_relations: bool) -> Item:
    note = choice.note

    def brief(text: str | None) -> str | None:
        return text and shortened(text, LONGEST_TEXT)

    def few(texts: list[str]) -> list[str]:
        return [shortened(text, LONGEST_TEXT // 2) for text in texts[:MOST_LISTED]]

    replaced = rows(
        db, "SELECT id, title FROM notes WHERE superseded_by = ? ORDER BY id DESC LIMIT 3", note.id
    )
    related = relations.neighbours(db, note.id) if with_relations else []
    return Item(
        note_id=note.id,
        title=note.title,
        summary=brief(note.summary) or "",
        outcome_type=note.outcome_type,
        root_cause=brief(note.root_cause),
        resolution=brief(note.resolution),
        decisions=few(note.decisions or note.key_conclusions),
        pitfalls=few(note.pitfalls),
        reusable_patterns=few(note.reusable_patterns),
        code_snippets=[
            replace(s, code=shortened(s.code, LONGEST_TEXT)) for s in note.code_snippets[:1]
        ],
        files_touched=few(note.files_touched),
        related_note_ids=list(dict.fromkeys(id for id, _, _ in related))[:5],
        supersedes=[Superseded(*row) for row in replaced],
        score=round(min(choice.score, 1), 3),
        why_relevant=f"Chosen because {'; '.join(choice.reasons[:3])}.",
        date=note.date,
        origin=kind_of(note.source_type).origin.format(
            "an agent" if note.source_agent == "unknown" else note.source_agent
        ),
        project_name=note.project_name,
        evidence=note.evidence[:MOST_LISTED],
        validity=NOT_CHECKED,
        author=note.author,
    )


def claim(note: Note) -> Claim:
    # Only an extracted diff is known to be exactly what was changed.
    diffs = note.code_snippets if note.source_type == "extracted-fix" else []
    changes = [Change(snippet.description, snippet.code) for snippet in diffs]
    return Claim(note.files_touched, note.project_dir, times.recorded(note.date) or 0, changes)


def within(recall: Recall, max_tokens: int) -> Recall:
    """Drops the least needed until it fits. The last one left loses its details first."""
    dropped = 0
    while usage.estimate(json.encode(recall).decode()) > max_tokens:
        lists = {name: items for name in _LEAST_NEEDED_FIRST if (items := getattr(recall, name))}
        if not lists:
            break
        items = next(iter(lists.values()))
        last = items[-1]
        if sum(map(len, lists.values())) == 1 and isinstance(last, Item) and _bare(last) != last:
            items[-1] = _bare(last)
        else:
            items.pop()
            dropped += 1
            left_out = f"{dropped} more did not fit options.max_tokens."
            recall.warnings[len(recall.warnings) - (dropped > 1) :] = [left_out]
    return recall


def _bare(full: Item) -> Item:
    texts = {name: getattr(full, name) for name in ("summary", "root_cause", "resolution")}
    lists = (
        "decisions",
        "pitfalls",
        "reusable_patterns",
        "code_snippets",
        "files_touched",
        "evidence",
    )
    cut: dict[str, Any] = {name: text and shortened(text, 160) for name, text in texts.items()}
    cut |= {name: [] for name in lists}
    return replace(full, **cut)
