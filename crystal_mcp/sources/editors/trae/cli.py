"""Trae CLI writes Codex's rollouts, and in later builds has a record of its own for tools."""

from crystal_mcp.sources.reading.records import all_checked
from crystal_mcp.sources.terminal.codex import PROSE_EVENTS, Line, RolloutParser
from crystal_mcp.text import times
from crystal_mcp.text.values import listed


class TraeRollout(RolloutParser):
    def take(self, record: Line, offset: int) -> None:
        payload, state = record.payload, self.state
        if record.type != "history_mutation" or payload is None:
            super().take(record, offset)
        # Any other operation restates history, as after a compaction.
        elif payload.operation == "append" and not state.replaying:
            state.paginated = False  # or a call would be taken from its event as well
            at = times.recorded(record.timestamp) or state.started_at
            for number, item in enumerate(all_checked(listed(payload.items), Line, self.skipped)):
                self._take_tool_item(item, f"{at}@{offset}.{number}", at)

    def _take_event(self, event: Line, ordinal: int, id: str, at: int | None) -> None:
        if event.type == "item_completed" and event.item and event.item.type in PROSE_EVENTS:
            self._take_completed_item(event.item, ordinal, id, at)
        elif event.type == "agent_reasoning_raw_content":
            self.state.thread.say(id, "thinking", event.text or "", at)
        else:
            super()._take_event(event, ordinal, id, at)
