"""A server's log, on standard error."""

import logging

from crystal_mcp.redact import redact
from crystal_mcp.text.terminal import harmless

FORMAT = "%(asctime)s crystal %(levelname)s %(message)s"


class _Formatter(logging.Formatter):
    """An error may quote a transcript or a request."""

    def format(self, record: logging.LogRecord) -> str:
        return redact(harmless(super().format(record)))


def start() -> None:
    handler = logging.StreamHandler()
    handler.setFormatter(_Formatter(FORMAT))
    logging.basicConfig(handlers=[handler])
