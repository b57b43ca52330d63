"""Builds and installs the package away from the checkout."""

import shutil
import subprocess
import sys
from pathlib import Path

from uv import find_uv_bin

from tests.conftest import MACHINE

CHECKOUT = Path(__file__).parents[2]


def uv(*arguments):
    """With the machine's own variables, which say where packages come from."""
    done = subprocess.run([find_uv_bin(), *arguments], env=MACHINE, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return done.stdout


def wheel(folder):
    uv("build", "--wheel", "--python", sys.executable, "--out-dir", folder, CHECKOUT)
    return next(folder.glob("*.whl"))


def copy_of_checkout(folder):
    shutil.copytree(CHECKOUT, folder, ignore=shutil.ignore_patterns(".*", "__pycache__"))
    shutil.copy(CHECKOUT / ".gitignore", folder)
    return folder
