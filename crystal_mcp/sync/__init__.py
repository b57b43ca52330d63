"""Shares memory between machines and members, through PostgreSQL."""
