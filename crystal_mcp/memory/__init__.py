"""Notes, fix cards and recall."""
