"""Ways to read files and records that belong to no one tool."""
