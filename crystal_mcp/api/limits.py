"""Bounds on what an operation may be asked for."""

from crystal_mcp.errors import InvalidInput

MOST_HITS = 50
LONGEST_PAGE = 100


def bounded(name: str, value: int, least: int, cap: int = 2**31) -> int:
    if value < least:
        raise InvalidInput(f"`{name}` must be at least {least}, not {value}.")
    return min(value, cap)
