"""What is known about whoever asked for the running operation."""

from contextvars import ContextVar

is_elsewhere = ContextVar("is_elsewhere", default=False)
"""Set over HTTP, where this process's folder and variables are some other client's."""
