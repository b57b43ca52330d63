"""What VS Code and the editors built on it have in common."""
