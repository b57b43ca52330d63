"""Lessons: a cause, a decision, a plan's reasons or a correction, in the words that were used."""
