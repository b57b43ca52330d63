"""Reads conversations out of the store."""

import os
import shlex
from dataclasses import replace
from typing import Any

from crystal_mcp.errors import InvalidInput, NotFound
from crystal_mcp.models import Conversation, Message, Page, Subagent, Transcript
from crystal_mcp.sources import find_source
from crystal_mcp.sources.base import NAMESAKE_MARK
from crystal_mcp.store import projects
from crystal_mcp.store.db import Connection, column, one, rows
from crystal_mcp.store.encoding import LAST_POSITION, row_id, span, unpack
from crystal_mcp.store.filters import Filters
from crystal_mcp.text import powershell, times

STATUSES = ("imported", "summarizing", "summarized", "filtered", "error")
SHORTEST_PREFIX = 6
TITLE_WIDTH = 80

_ROLES = {"user": "user", "context": "system", "tool_result": "tool"}
_STATUS = """CASE
    WHEN c.id IN (
        SELECT target FROM jobs WHERE kind != 'relate' AND status IN ('queued', 'processing')
    ) THEN 'summarizing'
    WHEN m.status = 'forgotten' THEN 'filtered'
    ELSE ifnull(nullif(m.status, 'cancelled'), 'imported') END"""
_FROM = " FROM sessions c LEFT JOIN summaries m ON m.session_id = c.id"
_SELECT = f"""SELECT {_STATUS}, iif(m.status = 'forgotten', 'Its note was forgotten.', m.reason),
    m.note_id, uid, title, opening, source, cwd,
    {projects.shown_name("c")}, {projects.shown_key("c")}, branch,
    message_count, first_at, last_at, file_path, file_size, file_mtime, created_at, updated_at,
    parent_uid, scripted {_FROM}"""


def resolve(db: Connection, uid: str, *, with_excluded: bool = False) -> int:
    """The session to show for an id, or for the start of one. A copy leads to the whole."""
    uid = uid.strip()
    sessions = "sessions" if with_excluded else "shown_sessions"
    shown = f"SELECT coalesce(repeated_in, id) FROM {sessions} WHERE conversation_id AND "
    found = column(db, shown + "uid IN (?, ?)", uid, uid.lower())
    if not found and len(uid) >= SHORTEST_PREFIX:
        starts = "uid BETWEEN ?1 AND ?1 || char(1114111) AND instr(uid, ':agent') = 0 LIMIT 20"
        found = column(db, shown + starts, uid) or column(db, shown + starts, uid.lower())
    if not found:
        raise NotFound(f"There is no conversation {uid!r}. Take an id from a search or the list.")
    if len(set(found)) > 1:
        raise InvalidInput(f"More than one conversation's id starts with {uid!r}. Give more of it.")
    return int(found[0])


def whole(db: Connection, uid: str, *, with_excluded: bool = False) -> int:
    """As `resolve`, but a subagent's id leads to its conversation."""
    id = resolve(db, uid, with_excluded=with_excluded)
    return int(one(db, "SELECT conversation_id FROM sessions WHERE id = ?", id))


def holding(db: Connection, uid: str | None) -> int | None:
    """The conversation of the session with exactly this id, if it is stored."""
    id: int | None = one(db, "SELECT conversation_id FROM sessions WHERE uid = ?", uid)
    return id


def by_id(db: Connection, id: int) -> Conversation:
    return _conversation(one(db, _SELECT + " WHERE id = ?", id))


def resume_of(db: Connection, uid: str | None) -> str | None:
    id = holding(db, uid)
    return by_id(db, id).resume if id else None


def page(
    db: Connection, filters: Filters, text: str | None, status: str | None, offset: int, limit: int
) -> Page[Conversation]:
    """Latest activity first. `text` is a part of the title or of the project's name."""
    if status and status not in STATUSES:
        raise InvalidInput(f"There is no status {status!r}. Use one of: {', '.join(STATUSES)}.")
    filters = _widened(db, filters)
    where = f""" WHERE conversation_id = id AND {filters.on_conversations()}
        AND (:status IS NULL OR :status = {_STATUS})
        AND (:text IS NULL OR instr(lower(
            concat_ws(char(10), coalesce(title, opening), {projects.shown_name("c")})
        ), lower(:text)))"""
    values = filters.values(text=text, status=status, offset=offset, limit=limit)
    listed = db.execute(
        _SELECT + where + " ORDER BY last_at DESC, uid LIMIT :limit OFFSET :offset", values
    )
    items = [_conversation(row) for row in listed]
    total = db.execute("SELECT count(*)" + _FROM + where, values).get
    return Page(items, total, offset, limit)


def transcript(
    db: Connection, uid: str, position: int | None = None, before: int = 0, limit: int | None = None
) -> Transcript:
    """`limit` messages, starting `before` messages ahead of `position`.

    Abandoned messages are among them only if the one at `position` is.
    """
    id = resolve(db, uid)
    conversation = by_id(db, id)
    state = "SELECT hidden FROM messages WHERE id = ?"
    is_asked_for, position = position is not None, min(position or 0, LAST_POSITION)
    is_on_branch = is_asked_for and one(db, state, row_id(id, position)) == "abandoned"
    wanted = "hidden IS NOT 'replaced'" if is_on_branch else "hidden IS NULL"
    shown = f"FROM messages WHERE id BETWEEN ? AND ? AND {wanted} ORDER BY id"
    earlier = column(
        db, f"SELECT position {shown} DESC LIMIT ?", *span(id, 0, position), before + 1
    )
    first = earlier[-1] if before and earlier else position
    found = rows(
        db,
        f"""SELECT position, role, body, at, tool, call, action, files, failed, exit_code, hidden
        {shown} LIMIT ?""",
        *span(id, first),
        -1 if limit is None else limit + 1,
    )
    subagents = rows(
        db,
        """SELECT uid, title, opening, message_count FROM sessions
        WHERE conversation_id = ?1 AND id != ?1 AND parent_uid IS NOT NULL
        ORDER BY first_at, uid""",
        id,
    )
    return Transcript(
        **vars(conversation),
        subagents=[Subagent(uid, _title(*titles), count) for uid, *titles, count in subagents],
        messages=[_message(conversation.id, row) for row in found[:limit]],
        next_position=found[limit][0] if limit is not None and len(found) > limit else None,
    )


def _widened(db: Connection, filters: Filters) -> Filters:
    """A word that is no project's whole name stands for every project whose name holds it."""
    if not filters.project or projects.resolve(db, filters.project):
        return filters
    partly = f"""SELECT DISTINCT project_key FROM sessions c
        WHERE instr(lower({projects.shown_name("c")}), lower(?))"""
    return replace(filters, project=None, keys=tuple(column(db, partly, filters.project)))


def _conversation(row: tuple[Any, ...]) -> Conversation:
    status, reason, note_id, *rest = row
    uid, title, opening, source, cwd, project_name, project_key, branch, count, *rest = rest
    (
        first_at,
        last_at,
        file_path,
        file_size,
        file_mtime,
        created_at,
        updated_at,
        parent,
        scripted,
    ) = rest
    return Conversation(
        id=uid,
        slug=_title(title, opening),
        source=source,
        project_dir=cwd,
        project_name=project_name,
        project_key=project_key,
        cwd=cwd,
        git_branch=branch,
        message_count=count,
        first_message_at=times.iso(first_at),
        last_message_at=times.iso(last_at),
        file_path=file_path,
        file_size=file_size,
        file_mtime=times.iso(file_mtime),
        status=status,
        experience_score=None,
        experience_gate_reason=reason,
        experience_gate_details=None,
        created_at=times.row_time(created_at),
        updated_at=times.row_time(updated_at),
        note_id=note_id,
        resume=None if parent else _resume(source, uid, cwd),
        scripted=bool(scripted),
    )


def _title(title: str | None, opening: str | None) -> str:
    line = " ".join((opening or "Untitled").split())
    return title or (line if len(line) <= TITLE_WIDTH else line[: TITLE_WIDTH - 1].rstrip() + "…")


def _resume(source: str, uid: str, cwd: str | None) -> str | None:
    tool = find_source(source)
    command = tool and tool.resume_command(uid.partition(NAMESAKE_MARK)[0])
    if not command or uid.startswith("-"):
        return None
    if os.name == "nt":
        words = [w if shlex.quote(w) == w else powershell.quoted(w) for w in command]
        return (f"cd -LiteralPath {powershell.quoted(cwd)}; " if cwd else "") + " ".join(words)
    return (f"cd {shlex.quote(cwd)} && " if cwd else "") + shlex.join(command)


def _message(conversation_id: str, row: tuple[Any, ...]) -> Message:
    position, kind, body, at, tool, call, action, files, failed, exit_code, hidden = row
    text = unpack(body)
    return Message(
        id=f"{conversation_id}:{position}",
        conversation_id=conversation_id,
        parent_uuid=None,
        type=kind,
        role=_ROLES.get(kind, "assistant"),
        content="" if kind == "thinking" else text,
        has_tool_use=int(kind == "tool_call"),
        has_code=int("```" in text or (kind == "tool_call" and action == "edit")),
        thinking=text if kind == "thinking" else None,
        timestamp=times.iso(at),
        sort_order=position,
        tool=tool,
        call_id=f"{call:x}" if call else None,
        action=action,
        files=files.split("\n") if files else [],
        failed=bool(failed),
        exit_code=exit_code,
        abandoned=bool(hidden),
    )
