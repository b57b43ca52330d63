"""Distils conversations into notes, with any model or with the connected agent."""
