"""A small real repository, so that the demo's fix can be checked against git."""

import os
import subprocess
from contextlib import suppress
from pathlib import Path

from crystal_mcp.system.git import Unreadable, program


def commit_cart(folder: Path, line: str) -> None:
    """Without git there is only the file, and recall says that it could not check."""
    folder.mkdir(exist_ok=True)
    (folder / "cart.py").write_text(f"def line_total(price, quantity):\n    {line}\n", "utf-8")
    # The user's own settings could sign the commit, run hooks or name another repository.
    environ = {name: value for name, value in os.environ.items() if not name.startswith("GIT_")}
    environ |= {"GIT_CONFIG_GLOBAL": os.devnull, "GIT_CONFIG_NOSYSTEM": "1"}
    with suppress(OSError, Unreadable, subprocess.CalledProcessError):
        git = [program(), "-c", "user.name=Demo", "-c", "user.email=demo@example.com"]
        steps = ["init", "-b", "main"], ["add", "cart.py"], ["commit", "-m", "Change the total"]
        for words in steps:
            subprocess.run([*git, *words], cwd=folder, env=environ, capture_output=True, check=True)
