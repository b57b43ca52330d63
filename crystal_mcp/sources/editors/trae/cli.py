"""Trae CLI writes Codex's rollouts, and in later builds has a record of its own for tools."""

import msgspec

from crystal_mcp import times
from crystal_mcp.sources.terminal.codex import RolloutParser, _Line

_PROSE_ITEMS = ("UserMessage", "AgentMessage", "Reasoning")


class _TraeLine(_Line, gc=False):
    payload: "_TraeLine | None" = None
    operation: str | None = None
    items: list[_Line] | None = None


class TraeRollout(RolloutParser):
    decoder = msgspec.json.Decoder(_TraeLine)

    def take(self, record: _Line, offset: int) -> None:
        payload, state = record.payload, self.state
        if record.type != "history_mutation" or not isinstance(payload, _TraeLine):
            super().take(record, offset)
        # Any other operation restates history, as after a compaction.
        elif payload.operation == "append" and not state.replaying:
            state.paginated = False  # or a call would be taken from its event as well
            at = times.recorded(record.timestamp) or state.started_at
            for number, item in enumerate(payload.items or ()):
                self._take_tool_item(item, f"{at}@{offset}.{number}", at)

    def _take_event(self, event: _Line, ordinal: int, id: str, at: int | None) -> None:
        if event.type == "item_completed" and event.item and event.item.type in _PROSE_ITEMS:
            self._take_paginated_item(event.item, ordinal, id, at)
        elif event.type == "agent_reasoning_raw_content":
            self.state.thread.say(id, "thinking", event.text or "", at)
        else:
            super()._take_event(event, ordinal, id, at)
