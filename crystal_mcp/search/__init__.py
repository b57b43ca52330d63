"""Finding things: keywords, exact strings and meaning, over prose and tool output."""
