"""What the leader serves over HTTP: the pages, the REST API and MCP."""
