"""The MCP server, and the background work of the one server that leads."""
