"""The forms in which Cursor keeps a chat, from the one that says least to the richest."""

DAMAGED_STORE, TRANSCRIPT, TAB, AGENT_STORE, COMPOSER = range(5)
