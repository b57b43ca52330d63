"""Messages as the model saw them, which is what transcripts and the terminal agent keep."""

import re
from collections import Counter
from datetime import datetime

from crystal_mcp.sources.base import Role, Session
from crystal_mcp.sources.editors.chats import text_id
from crystal_mcp.sources.editors.cursor import calls
from crystal_mcp.sources.reading.records import DAMAGED, objects, prose, unknown
from crystal_mcp.sources.thread import Thread
from crystal_mcp.text import times
from crystal_mcp.text.values import Record, string

_OPEN, _CLOSE = "<user_query>", "</user_query>"
_INJECTED = re.compile(
    r"""\s*(?:\[Previous\ conversation\ summary] | <(?:
        \w*(?:info|rules|skills|reminder|context|files|status|layout|notification|instructions)
        | agent_transcripts | additional_data | timestamp | cursor_commands | mcp_\w+
    )[ >])""",
    re.X,
)
# Cursor tags a prompt as `user_query`, so text that is wholly in other tags is not typed.
_WRAPPED = re.compile(r"\s*<[a-z_]+[ >].*</[a-z_]+>\s*", re.S)
_WORKSPACE = re.compile(r"^Workspace Path: (.+)$|workspace is (.+?)\.?(?: It|$)", re.M)
_TIMESTAMP = re.compile(
    r"<timestamp>\w+, (\w{3})\w* (\d+), (\d{4}), (\d+):(\d\d)\s*([AP])M "
    r"\(UTC(?:([+-])(\d\d?)(?::(\d\d))?)?\)"
)
_MONTHS = "Jan Feb Mar Apr May Jun Jul Aug Sep Oct Nov Dec".split()
# Cursor's own stand-in for reasoning that it hides.
_HIDDEN = re.compile(r"^\[REDACTED]$|\[REDACTED]\s*\Z", re.M)


class Dialogue:
    def __init__(self, session: Session, at: int | None = None) -> None:
        self.thread, self.skipped, self.at = Thread(session), Counter[str](), at

    def take(self, role: object, content: object) -> None:
        if isinstance(content, str):
            content = [{"type": "text", "text": content}]
        if content is None:
            self.skipped[DAMAGED] += 1
        elif role == "user":
            blocks = objects(content, self.skipped)
            self._take_prompt("\n".join(prose(block, "text", self.skipped) for block in blocks))
        elif role in ("assistant", "tool"):
            for block in objects(content, self.skipped):
                self._take_block(block)
        elif role != "system":
            self.skipped[unknown("role", role)] += 1

    def _take_prompt(self, text: str) -> None:
        session = self.thread.session
        context, tagged, rest = text.partition(_OPEN)
        if "<user_info>" in context and (folder := _WORKSPACE.search(context)):
            session.cwd = session.cwd or (folder[1] or folder[2]).strip()
        if tagged:
            text = rest.rpartition(_CLOSE)[0] if _CLOSE in rest else rest
        if text.strip() and (tagged or not _INJECTED.match(text)):
            self.at = _time(context) or self.at
            is_typed = not session.parent_id and (tagged or not _WRAPPED.fullmatch(text))
            role: Role = "user" if is_typed else "context"
            self.thread.open_turn(text_id(text), role, text, self.at)

    def _take_block(self, block: Record) -> None:
        thread, kind = self.thread, block.get("type")
        id = string(block.get("toolCallId")) or str(len(thread.messages))
        if kind == "text":
            thread.say(
                id, "assistant", _HIDDEN.sub("", prose(block, "text", self.skipped)), self.at
            )
        elif kind in ("reasoning", "thinking"):
            thread.say(id, "thinking", string(block.get("text") or block.get("thinking")), self.at)
        elif kind == "tool_use":
            calls.take(thread, id, prose(block, "name", self.skipped), block.get("input"), self.at)
        elif kind == "tool-call":
            tool = prose(block, "toolName", self.skipped)
            calls.take(thread, id, tool, block.get("args"), self.at)
        elif kind == "tool-result":
            failed = block.get("isError") is True
            thread.result_if_any(id, calls.output(block.get("result")), self.at, failed=failed)
        elif kind != "redacted-reasoning":
            self.skipped[unknown("block", kind)] += 1


def _time(text: str) -> int | None:
    """Parses a prompt's timestamp. `strptime` would expect the months in the user's language."""
    found = _TIMESTAMP.search(text)
    if not found:
        return None
    month, day, year, hour, minute, half, sign, hours, minutes = found.groups()
    try:
        clock = int(hour) % 12 + 12 * (half == "P"), int(minute)
        local = datetime(int(year), _MONTHS.index(month) + 1, int(day), *clock)
    except (ValueError, OverflowError):
        return None
    return times.recorded(f"{local.isoformat()}{sign or '+'}{hours or '':0>2}:{minutes or '00'}")
