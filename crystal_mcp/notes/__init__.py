"""Notes: what was learnt, as the user's own structured and linked records."""
