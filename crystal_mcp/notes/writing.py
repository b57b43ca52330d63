"""The one way to change notes. Callers need not redact or mask: all text is made safe here.

Each change keeps the state before it as a revision, and is searchable when it commits.
"""

from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import Any
from uuid import uuid4

from msgspec import json

from crystal_mcp.errors import InvalidInput
from crystal_mcp.models.notes import Content, Origin, decode, searched_parts
from crystal_mcp.notes import content as contents
from crystal_mcp.notes import reading
from crystal_mcp.store import documents, index, leaks
from crystal_mcp.store.db import Connection, one, rows
from crystal_mcp.text import times

_LABELS = ("source_agent", "project_name", "cwd", "branch")


def create(db: Connection, content: Content, origin: Origin, uuid: str | None = None) -> int:
    now = times.now()
    values = _safe_origin(db, origin) | {
        "document_id": documents.create(db),
        "uuid": uuid or str(uuid4()),
        "content": _encoded(db, content),
        "created_at": now,
        "updated_at": now,
    }
    names, marks = ", ".join(values), ", ".join("?" * len(values))
    id: int = one(
        db, f"INSERT INTO notes ({names}) VALUES ({marks}) RETURNING id", *values.values()
    )
    _record(db, id, "created")
    return id


def edit(db: Connection, id: int, changes: Mapping[str, object]) -> None:
    """A person's change. The fields that it alters are theirs from now on."""
    old = reading.content(db, id)
    new = contents.cleaned(leaks.mask(db).fields(contents.changed(old, changes)))
    altered = {name for name, value in vars(new).items() if value != getattr(old, name)}
    edited = json.encode(sorted(altered | _edited(db, id))).decode()
    db.execute("UPDATE notes SET edited = ? WHERE id = ?", (edited, id))
    revise(db, id, new, "edited")


def refresh(db: Connection, id: int, content: Content, origin: Origin) -> None:
    """A model's or the extractor's new version, less whatever a person has edited."""
    old = reading.content(db, id)
    kept = {name: getattr(old, name) for name in _edited(db, id)}
    db.execute(
        """UPDATE notes SET (at, conversation_uid, cwd, branch)
        = (:at, :conversation_uid, :cwd, :branch) WHERE id = :id""",
        _safe_origin(db, origin) | {"id": id},
    )
    revise(db, id, replace(content, **kept), "refreshed")


def revise(db: Connection, id: int, content: Content, reason: str) -> None:
    encoded = _encoded(db, content)
    db.execute("UPDATE notes SET content = ?1 WHERE id = ?2 AND content != ?1", (encoded, id))
    if db.changes():
        _record(db, id, reason)


def revert(db: Connection, id: int, number: int) -> None:
    earlier = {revision.number: revision.content for revision in reading.history(db, id)}
    if number not in earlier:
        raise InvalidInput(f"Note {id} has revisions 1 to {max(earlier)}, not {number}.")
    edit(db, id, vars(earlier[number]))


def retire(db: Connection, id: int) -> None:
    """Take a note out of search and recall, without erasing it."""
    _set_state(db, id, "retired", "retired = 1", "NOT retired")


def restore(db: Connection, id: int) -> None:
    shown_again = "retired = 0, superseded_by = NULL"
    _set_state(db, id, "restored", shown_again, "(retired OR superseded_by)")


def supersede(db: Connection, old: int, new: int) -> None:
    """From now on, whatever finds the old note gets the new one."""
    if old == new:
        return
    db.execute("UPDATE notes SET superseded_by = nullif(?, id) WHERE superseded_by = ?", (new, old))
    _set_state(db, old, f"superseded by note {new}", f"superseded_by = {new:d}", "true")


def rewrite_text(db: Connection, change: Callable[[str, str], str]) -> set[int]:
    """Pass all stored text of notes, revisions and links through `change(text, field_name)`.

    For taking secrets out, so no revision keeps the old text. Returns the notes that changed.
    They are left for `index.catch_up`, and the caller has the file scrubbed.
    """

    def rewritten(saved: str) -> str:
        old = json.decode(saved)
        new = contents.map_text(old, change)
        return saved if new == old else json.encode(new).decode()

    changed = set()
    for id, number, saved in rows(db, "SELECT note_id, number, content FROM note_revisions"):
        if (new := rewritten(saved)) != saved:
            update = "UPDATE note_revisions SET content = ? WHERE note_id = ? AND number = ?"
            db.execute(update, (new, id, number))
            changed.add(id)
    columns = ", ".join(_LABELS)
    for id, document, saved, *labels in rows(
        db, f"SELECT id, document_id, content, {columns} FROM notes"
    ):
        new = rewritten(saved)
        new_labels = contents.map_text(dict(zip(_LABELS, labels, strict=True)), change).values()
        if [new, *new_labels] != [saved, *labels]:
            update = f"UPDATE notes SET (content, {columns}) = (?, ?, ?, ?, ?) WHERE id = ?"
            db.execute(update, (new, *new_labels, id))
            mark_changed(db, id, document, decode(new))
            db.execute("DELETE FROM centres WHERE document_id = ?", (document,))
            db.execute("UPDATE documents SET embedded = (passages = 0) WHERE id = ?", (document,))
            changed.add(id)
    for id, text in rows(db, "SELECT id, description FROM relations WHERE description > ''"):
        if (new := change(text, "description")) != text:
            db.execute("UPDATE relations SET description = ? WHERE id = ?", (new, id))
    drop_unused_tags(db)
    return changed


def drop_unused_tags(db: Connection) -> None:
    db.execute("DELETE FROM tags WHERE NOT EXISTS (SELECT 1 FROM note_tags WHERE tag_id = id)")


def _safe_origin(db: Connection, origin: Origin) -> dict[str, Any]:
    from crystal_mcp.redact import redact

    branch = origin.branch and redact(origin.branch)
    return leaks.mask(db)(vars(origin) | {"branch": branch})


def _encoded(db: Connection, content: Content) -> str:
    """Masked before cleaning cuts a string in two, and after it has joined one up."""
    mask = leaks.mask(db)
    return mask.json(contents.encode(contents.cleaned(mask.fields(content))))


def _set_state(db: Connection, id: int, reason: str, assignment: str, condition: str) -> None:
    reading.content(db, id)
    db.execute(f"UPDATE notes SET {assignment} WHERE id = ? AND {condition}", (id,))
    if db.changes():
        _record(db, id, reason)


def _edited(db: Connection, id: int) -> set[str]:
    return json.decode(one(db, "SELECT edited FROM notes WHERE id = ?", id), type=set[str])


def _record(db: Connection, id: int, reason: str) -> None:
    """Make the note's present state a revision, and bring all that derives from it in step."""
    document = one(
        db,
        """UPDATE notes SET revision = revision + 1, updated_at = ? WHERE id = ?
        RETURNING document_id""",
        times.now(),
        id,
    )
    db.execute(
        """INSERT INTO note_revisions SELECT id, revision, ?2, updated_at, content
        FROM notes WHERE id = ?1""",
        (id, reason),
    )
    mark_changed(db, id, document, reading.content(db, id))
    index.update_now(db, document)


def mark_changed(db: Connection, id: int, document: int, content: Content) -> None:
    """Set the note's tags, and leave it to be indexed."""
    db.execute("DELETE FROM note_tags WHERE note_id = ?", (id,))
    for tag in contents.distinct(content.tags):
        db.execute("INSERT OR IGNORE INTO tags (name) VALUES (?)", (tag,))
        db.execute("INSERT INTO note_tags SELECT ?, id FROM tags WHERE name = ?", (id, tag))
    documents.mark_stale(db, document, 0, len(searched_parts(content)))
