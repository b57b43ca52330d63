"""Continuing work: where it stands, which commands worked, and the briefs that say so."""
