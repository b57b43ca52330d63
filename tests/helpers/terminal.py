"""Runs a command on a pseudo-terminal."""

import os
import subprocess

import pytest


def terminal_output(*command):
    pty = pytest.importorskip("pty")
    ours, theirs = pty.openpty()
    env = os.environ | {"TERM": "xterm-256color", "COLUMNS": "100"}
    with subprocess.Popen(command, stdin=subprocess.DEVNULL, stdout=theirs, stderr=theirs, env=env):
        os.close(theirs)
        shown = b""
        with os.fdopen(ours, "rb", 0) as screen, pytest.raises(OSError):
            while chunk := screen.read(4096):
                shown += chunk
    return shown.decode()
