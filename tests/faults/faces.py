"""Crystal's three faces as real processes, on this system or in a private corner of it."""

import json
import subprocess
from contextlib import contextmanager
from pathlib import Path

import pytest

from tests.faults.material import SHOP
from tests.helpers.stdio import CRYSTAL, Server


class Faces:
    def __init__(self, prefix=(), root="/"):
        self._prefix, self._root = prefix, root

    def seen_from_here(self, path):
        return Path(f"{self._root}{path}")

    def system(self, *command):
        subprocess.run([*self._prefix, *command], check=True)

    def cli(self, *arguments, input=""):
        command = [*self._prefix, *CRYSTAL, *map(str, arguments)]
        done = subprocess.run(command, input=input, capture_output=True, text=True, timeout=300)
        assert "Traceback" not in done.stderr, done.stderr
        return done

    def answer(self, *arguments):
        done = self.cli(*arguments)
        assert done.returncode == 0, done.stderr
        return json.loads(done.stdout)

    def refusal(self, *arguments):
        done = self.cli(*arguments)
        assert done.returncode == 1 and done.stderr.startswith("Error: "), done
        return done.stderr

    def doctor(self):
        """All that it says is wrong, and what to do."""
        findings = json.loads(self.cli("doctor").stdout)["findings"]
        wrong = (each for each in findings if each["state"] in ("fault", "warning"))
        return "\n".join(f"{f['state']}: {f['detail']} {f['remedy'] or ''}" for f in wrong)

    def hook(self):
        """What it adds as a session starts. It may never stand in the session's way."""
        event = {"hook_event_name": "SessionStart", "session_id": "new", "cwd": SHOP}
        done = self.cli("hook", input=json.dumps(event))
        assert (done.returncode, done.stderr) == (0, "")
        return done.stdout

    @contextmanager
    def mcp(self, **options):
        with Server([*self._prefix, *CRYSTAL, "mcp"], **options) as server:
            server.open()
            yield server
        assert server.process.returncode == 0


def tool_error(server, tool, **arguments):
    """None if the call succeeds."""
    result = server.request("tools/call", name=tool, arguments=arguments)
    return result["content"][0]["text"] if result.get("isError") else None


@contextmanager
def in_namespace(script, *arguments):
    """With the mounts and limits that a shell script sets, which nothing else can see."""
    command = ["unshare", "--map-root-user", "--mount", "sh", "-ec", f"{script}; echo; exec cat"]
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    with subprocess.Popen([*command, "sh", *arguments], **pipes) as holder:
        if not holder.stdout.readline():
            pytest.skip(f"needs user namespaces: {holder.stderr.read().decode()}")
        enter = ["nsenter", f"--target={holder.pid}", "--user", "--mount", "--preserve-credentials"]
        yield Faces(enter, f"/proc/{holder.pid}/root")
