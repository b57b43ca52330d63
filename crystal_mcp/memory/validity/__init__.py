"""Validity: whether what is remembered still holds in the repository as it is now."""
