"""Connects coding clients to crystal: the server, the skills and the hooks."""
