"""The archive: one SQLite file that keeps every conversation after its source is gone."""
