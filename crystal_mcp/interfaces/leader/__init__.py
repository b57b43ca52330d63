"""The server processes, and the background work of the one among them that leads."""
