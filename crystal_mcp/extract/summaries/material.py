"""Reads from the store what a summary is made of."""

from collections.abc import Iterator
from dataclasses import dataclass

from crystal_mcp.errors import NotFound
from crystal_mcp.extract.summaries.transcript import Said, Turn, split
from crystal_mcp.models.notes import Origin, SourceType
from crystal_mcp.projects.paths import relative_path
from crystal_mcp.store.db import Connection, named, one, rows
from crystal_mcp.store.encoding import span, unpack
from crystal_mcp.text.code.signatures import error_lines
from crystal_mcp.text.trimming import shortened

BRIEF = 200
LONGEST_LABEL = len("## Turn 10000 Assistant: ")


@dataclass(frozen=True)
class Material:
    session: int
    length: int
    """Grows with each message. The revision would also count a new title or a `reindex`."""
    origin: Origin
    turns: list[Turn]


def gather(db: Connection, session: int) -> Material:
    """If a fork has since repeated the session, that is the conversation now."""
    select = """SELECT d.id, length FROM shown_sessions s
        JOIN documents d ON d.id = ifnull(repeated_in, s.id) WHERE s.id = ?"""
    found = one(db, select, session)
    if not found:
        raise NotFound("The conversation has been forgotten or excluded.")
    session, length = found
    origin = origin_of(db, session, "imported-conversation")
    return Material(session, length, origin, split(_said(db, session, origin.cwd)))


def size(db: Connection, session: int) -> tuple[int, int]:
    """The most characters that a transcript of it can have, and the bytes beyond one for each.

    It is asked of thousands of conversations at once, so nothing is unpacked or put together.
    """
    select = """SELECT total(length(text) + :label), total(octet_length(text) - length(text)),
            total(failed AND action = 'shell')
        FROM (SELECT failed, action, CASE
            WHEN role IN ('user', 'context', 'assistant') THEN body
            WHEN role = 'tool_call' AND action = 'edit' THEN files
        END AS text FROM messages WHERE id BETWEEN :first AND :last AND hidden IS NULL)"""
    first, last = span(session)
    values = {"first": first, "last": last, "label": LONGEST_LABEL}
    [(characters, extra_bytes, failures)] = named(db, select, values)
    with_failures = characters + failures * (3 * BRIEF + LONGEST_LABEL)
    return int(with_failures), int(extra_bytes * with_failures / max(characters, 1))


def origin_of(db: Connection, session: int, source_type: SourceType) -> Origin:
    select = """SELECT uid, source, project_key, project_name, cwd, branch,
        ifnull(last_at, created_at) FROM sessions WHERE id = ?"""
    uid, source, project_key, project_name, cwd, branch, at = one(db, select, session)
    return Origin(
        source_type=source_type,
        at=at,
        source_agent=source.removesuffix("-code"),
        project_key=project_key,
        project_name=project_name,
        cwd=cwd,
        branch=branch,
        conversation_uid=uid,
    )


def quotable(db: Connection, session: int) -> Iterator[str]:
    """Each text that a note may quote from, the likeliest first."""
    select = """SELECT body, action FROM messages WHERE id BETWEEN ? AND ? AND hidden IS NULL
        ORDER BY role = 'tool_result'"""
    for body, action in rows(db, select, *span(session)):
        text = unpack(body)
        yield text
        if action == "edit":  # the code as it was before and after, without the diff's signs
            for dropped in "-+":
                yield "\n".join(line[1:] for line in text.split("\n") if line[:1] != dropped)


def _said(db: Connection, session: int, cwd: str | None) -> Iterator[Said]:
    """Of tool output only the errors of commands are read, so no web page can write a note."""
    select = """SELECT position, role, action, call, files, iif(action = 'edit', '', body)
        FROM messages WHERE id BETWEEN ? AND ? AND hidden IS NULL AND (
            role IN ('user', 'context', 'assistant') AND tool IS NULL
            OR role = 'tool_call' AND action IN ('shell', 'edit') OR failed AND action = 'shell')"""
    commands: dict[int, str | bytes] = {}
    for position, role, action, call, files, body in rows(db, select, *span(session)):
        if role == "tool_result":
            command = " ".join(unpack(commands.get(call, ""))[:BRIEF].split())
            output = unpack(body)
            error = " | ".join(error_lines(output, 2)) or " ".join(output[-BRIEF:].split())
            yield Said(position, "failed", f"`{command}` gave {shortened(error, 2 * BRIEF)}")
        elif action == "shell":
            commands[call] = body
        elif action == "edit":
            for path in (files or "").splitlines():
                yield Said(position, "edited", relative_path(path, cwd))
        else:
            yield Said(position, "reply" if role == "assistant" else "prompt", body)
