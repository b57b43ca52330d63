"""Builds a sound store from what a damaged one and the backups still hold."""
