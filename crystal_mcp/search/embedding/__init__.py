"""Turns text into vectors, for search by meaning."""
