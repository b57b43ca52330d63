"""The agents that run in a terminal."""
