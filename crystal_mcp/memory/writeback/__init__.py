"""Writeback: notes that an agent or a person writes, and the checks that they pass."""
