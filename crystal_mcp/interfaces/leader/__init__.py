"""The background work of the one server that leads."""
