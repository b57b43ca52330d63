"""What came of a message: whether an error was then solved, and whether a command ever worked."""

from enum import IntEnum

from crystal_mcp.store.db import Connection, column, json_list, one, rows
from crystal_mcp.store.encoding import LAST_POSITION, POSITION_BITS, row_id, span, unpack
from crystal_mcp.store.index import GROUP

CALL_TO_RESULT = 50
"""In positions: how far a call may be from its result."""


class Outcome(IntEnum):
    MENTIONED = 0
    """As in source code that was read, or in a reply."""
    MET = 1
    """A call failed with it, or the user reported it."""
    SOLVED = 2


def with_failures(db: Connection, groups: list[int]) -> set[int]:
    """Of these rows of the index of tool output, those where a call failed."""
    select = f"""WITH groups AS (
            SELECT value AS id, value >> {POSITION_BITS} AS session,
                (value & {LAST_POSITION}) * {GROUP} AS first
            FROM json_each(?)
        ) SELECT id FROM groups WHERE EXISTS (
            SELECT 1 FROM messages m WHERE failed AND m.id
                BETWEEN (session << {POSITION_BITS}) + first
                AND (session << {POSITION_BITS}) + first + {GROUP - 1}
        ) OR EXISTS (
            SELECT 1 FROM command_runs WHERE session_id = session AND NOT passed
                AND position BETWEEN first AND first + {GROUP - 1}
        )"""
    return set(column(db, select, json_list(groups)))


def of_error(db: Connection, session: int, position: int) -> Outcome:
    """`position` is the last at which the session has the error."""
    select = "SELECT role, failed, call FROM messages WHERE id = ?"
    message = one(db, select, row_id(session, position)) if position >= 0 else None
    if not message:  # a title
        return Outcome.MENTIONED
    role, failed, call = message
    if role == "user":
        return Outcome.SOLVED if _edited_and_passed(db, session, position) else Outcome.MET
    select = "SELECT command FROM command_runs WHERE session_id = ? AND position = ? AND NOT passed"
    blamed = column(db, select, session, position)
    if not (failed or blamed):
        return Outcome.MENTIONED
    return Outcome.SOLVED if _worked_later(db, session, position, call, blamed) else Outcome.MET


def _edited_and_passed(db: Connection, session: int, position: int) -> bool:
    select = """SELECT 1 FROM command_runs WHERE session_id = ? AND passed AND position > (
        SELECT position FROM messages
        WHERE id BETWEEN ? AND ? AND action = 'edit' AND hidden IS NULL ORDER BY id LIMIT 1
    ) LIMIT 1"""
    return bool(one(db, select, session, *span(session, position)))


def _worked_later(
    db: Connection, session: int, position: int, call: int | None, blamed: list[str]
) -> bool:
    """Whether the call that failed, or the commands in it, succeeded afterwards."""
    select = """SELECT tool, action, files, digest, body FROM messages
        WHERE id BETWEEN ? AND ? AND call = ? AND role = 'tool_call' ORDER BY id DESC LIMIT 1"""
    failed_call = one(db, select, *span(session, max(position - CALL_TO_RESULT, 0), position), call)
    if not failed_call:
        return False
    tool, action, files, digest, body = failed_call
    if action == "shell":
        line = f" {' '.join(unpack(body).split())} "
        select = """SELECT command, passed FROM command_runs
            WHERE session_id = ? AND position > ? ORDER BY position"""
        last_passed = {
            command: passed
            for command, passed in rows(db, select, session, position)
            if (command in blamed if blamed else f" {command} " in line)
        }
        if last_passed:
            return all(last_passed.values())
    # The plus keeps SQLite from first indexing every message by its call.
    select = f"""SELECT 1 FROM messages again CROSS JOIN messages result
        ON result.id BETWEEN again.id + 1 AND again.id + {CALL_TO_RESULT}
            AND +result.call = again.call AND NOT result.failed
        WHERE again.id BETWEEN ? AND ? AND again.role = 'tool_call' AND again.hidden IS NULL
            AND again.tool = ? AND again.files IS ?
            AND (again.action IS NOT 'shell' OR again.digest = ?)
        LIMIT 1"""
    return bool(one(db, select, *span(session, position), tool, files, digest))


def commands_at(db: Connection, uid: str, position: int) -> list[str]:
    """Those that were run by the call at this position, or that gave the result there."""
    session = one(db, "SELECT id FROM sessions WHERE uid = ?", uid)
    select = f"""SELECT command FROM messages message CROSS JOIN messages result
        ON result.id BETWEEN message.id AND message.id + {CALL_TO_RESULT}
            AND +result.call = message.call
        CROSS JOIN command_runs run ON run.session_id = ? AND run.position = result.position
        WHERE message.id = ? AND message.action = 'shell'"""
    return column(db, select, session, row_id(session, position))


def ever_passed(db: Connection, commands: list[str]) -> set[str]:
    select = """SELECT DISTINCT command FROM command_runs
        WHERE passed AND command IN (SELECT value FROM json_each(?))"""
    return set(column(db, select, json_list(commands)))
