"""VS Code and the editors built on it: a folder for each, and what they have in common."""
