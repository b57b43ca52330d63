"""Results as a person sees them in a terminal."""

from crystal_mcp.cli.views import archive, memory, notes, setup
from crystal_mcp.cli.views.drawing import console, plain, table

__all__ = ["archive", "console", "memory", "notes", "plain", "setup", "table"]
