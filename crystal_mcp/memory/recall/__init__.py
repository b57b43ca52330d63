"""Recall: what an agent should hear before a task or an edit, asked for or by way of a hook."""
