"""Import: find the transcripts that changed, and read what they gained into the store."""
