"""Reads what programs are given and print: shell commands, edits and errors."""
