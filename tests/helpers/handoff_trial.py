"""Runs `crystal handoff --to codex` at a terminal with the real Codex, and prints what happened.

python handoff_trial.py TOOLS_FOLDER CLIENTS_FOLDER HOME

It all runs in a network with only loopback, against a scripted model.
"""

import json
import os
import select
import signal
import subprocess
import sys
import time
from pathlib import Path

from crystal_mcp.interfaces.demo.transcripts import ClaudeSession

REQUEST = "Make the zebra ledger's export stream, and keep $(its) `columns`"
REPORT = "The ledger export now streams rows through a cursor."
REPLY = "Picked up the ledger work."
SECONDS = 120


def at_a_terminal(command, env, is_done):
    """What it drew, until `is_done` says to stop it."""
    import termios  # Windows has none, and must be able to import this module

    terminal, its_end = os.openpty()
    termios.tcsetwinsize(its_end, (40, 120))
    streams = dict.fromkeys(["stdin", "stdout", "stderr"], its_end)
    process = subprocess.Popen(command, env=env, cwd=env["HOME"], start_new_session=True, **streams)
    drawn, deadline = b"", time.monotonic() + SECONDS
    while not is_done() and process.poll() is None and time.monotonic() < deadline:
        if select.select([terminal], [], [], 0.2)[0]:
            output = os.read(terminal, 65536)
            drawn += output
            if b"\x1b[6n" in output:  # it asks where the cursor is
                os.write(terminal, b"\x1b[1;1R")
    if process.poll() is None:
        os.killpg(process.pid, signal.SIGKILL)
    process.wait()
    return drawn.decode(errors="replace")


def main(tools, programs, home):
    sys.path.insert(0, tools)
    from drive_client import Client, enter_private_network
    from mock_model import MockModel

    enter_private_network()
    home = Path(home)
    model = MockModel({"*": [{"say": REPLY}]})
    codex = Client("codex", f"{programs}/codex", home, model)
    with (home / ".codex/config.toml").open("a") as settings:
        settings.write(f'\n[projects.{json.dumps(str(codex.project))}]\ntrust_level = "trusted"\n')
    ClaudeSession(home, "ledger-session", codex.project).user(REQUEST).reply(REPORT)

    env = codex.env | {"PATH": f"{programs}:{codex.env['PATH']}", "TERM": "xterm-256color"}
    crystal = [sys.executable, "-m", "crystal_mcp"]

    def has_replied():
        return any(REPLY in file.read_text() for file in home.glob(".codex/sessions/**/*.jsonl"))

    def ask(*arguments):
        return json.loads(subprocess.check_output([*crystal, *arguments], env=env))

    drawn = at_a_terminal(
        [*crystal, "handoff", "ledger-session", "--to", "codex"], env, has_replied
    )
    ask("import")
    continued = [ask("show", each["id"]) for each in ask("history", "-s", "codex")["items"]]
    report = {"drawn": drawn, "requests": model.requests, "continued": continued}
    print(json.dumps(report | {"project": str(codex.project)}))


if __name__ == "__main__":
    main(*sys.argv[1:])
