"""Fix cards: a command failed, something changed, and it passed."""
