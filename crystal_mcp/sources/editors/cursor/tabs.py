"""The first generation: chat tabs, in each window's own database."""

from collections import Counter
from pathlib import Path

from crystal_mcp.sources.base import Session
from crystal_mcp.sources.editors.chats import Chat, text_id, turns_of
from crystal_mcp.sources.editors.cursor.calls import TAB
from crystal_mcp.sources.editors.items import ItemChats
from crystal_mcp.sources.reading.records import objects, prose, unknown
from crystal_mcp.sources.thread import Thread
from crystal_mcp.text import times
from crystal_mcp.text.values import Record, string


def _read(tab: Record, session: Session, place: Path) -> Chat:
    thread, skipped = Thread(session), Counter[str]()
    thread.retitle(string(tab.get("chatTitle")))
    at = times.recorded(tab.get("lastSendTime"))
    for bubble in objects(tab.get("bubbles"), skipped):
        text = prose(bubble, "text", skipped) or string(bubble.get("rawText"))
        id = string(bubble.get("id")) or text_id(text)
        if bubble.get("type") == "ai":
            thread.say(id, "assistant", text, at)
        elif bubble.get("type") != "user":
            skipped[unknown("message type", bubble.get("type"))] += 1
        elif text.strip():  # the last one is the empty input box
            thread.open_turn(id, "user", text, at)
    return Chat(place, session, turns_of(thread, skipped), skipped, TAB, at or 0)


TABS = ItemChats(
    ["workbench.panel.aichat.view.aichat.chatdata"], _read, id_key="tabId", list_key="tabs"
)
