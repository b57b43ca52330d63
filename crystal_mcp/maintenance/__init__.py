"""Looks after the store as a whole: backups, repair, and taking over from ChatCrystal."""
