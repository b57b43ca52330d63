"""Erases what the user asks to forget, from the tables and then from the files, for good."""
