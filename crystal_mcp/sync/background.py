"""Keeps a machine in step: woken by the server's NOTIFY, and by anything in the outbox."""

import threading
import time

from crystal_mcp.config import Config
from crystal_mcp.sync import choices, exchange, outbox
from crystal_mcp.sync.address import Address

LOOK_SECONDS = 0.2
# A pooler or a proxy may lose notifications.
ROUND_SECONDS = 60


def follow(config: Config, saved: Address, stop: threading.Event) -> None:
    """Returns when the user disconnects, or connects elsewhere."""
    with exchange.opened(config, saved, stop) as link:
        link.server.identity()
        link.server.listen()
        due, has_news = 0.0, False
        while not stop.is_set() and link.is_connected():
            has_changes = outbox.last_number(link.db) or choices.untold(link.db)
            if has_news or has_changes or time.monotonic() > due:
                link.run()
                due = time.monotonic() + ROUND_SECONDS
            has_news = link.server.has_news(LOOK_SECONDS)
