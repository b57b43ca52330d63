"""Gets a sound store back: from a backup, or from what a damaged one and the backups hold."""
