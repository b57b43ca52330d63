"""Results as a person sees them in a terminal."""

from crystal_mcp.interfaces.cli.views import archive, memory, notes, projects, setup, sync
from crystal_mcp.interfaces.cli.views.drawing import console, plain, table

__all__ = ["archive", "console", "memory", "notes", "plain", "projects", "setup", "sync", "table"]
