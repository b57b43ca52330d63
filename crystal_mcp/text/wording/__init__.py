"""Reads what people and agents write, in English and Chinese: sentences, topics and cue words."""
