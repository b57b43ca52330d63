"""Takes over a ChatCrystal data folder, without changing it."""

from collections.abc import Mapping
from pathlib import Path

DATABASE = "chatcrystal.db"


def find_folder(environ: Mapping[str, str]) -> Path | None:
    """ChatCrystal's own `DATA_DIR` is a common name, so it counts only if the database is there."""
    places = [environ.get("DATA_DIR"), Path.home() / ".chatcrystal/data"]
    return next((Path(p) for p in places if p and (Path(p) / DATABASE).is_file()), None)
