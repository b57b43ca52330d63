"""Finds the folders that ship beside the code."""

from pathlib import Path


def folder(name: str) -> Path:
    """A wheel has it inside the package, and a checkout at its top."""
    package = Path(__file__).parents[1]
    return package / name if (package / name).is_dir() else package.parent / name
