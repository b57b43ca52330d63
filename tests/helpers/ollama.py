"""A real Ollama on loopback, from the folder that `.ci/ollama` prepared."""

import socket
import subprocess
import time
from pathlib import Path

import pytest

from tests.conftest import MACHINE

MODEL = "smol"
WINDOW = 4096


@pytest.fixture(scope="session")
def ollama(tmp_path_factory):
    """Arguments for `config.Llm`."""
    folder = Path(MACHINE.get("CRYSTAL_TEST_OLLAMA", ""))
    if not (folder.name and (folder / "ready").exists()):
        pytest.skip("CRYSTAL_TEST_OLLAMA does not name a folder prepared by .ci/ollama")
    with socket.create_server(("127.0.0.1", 0)) as free:
        host, port = free.getsockname()
    home = tmp_path_factory.mktemp("ollama")
    environ = {
        "HOME": str(home),
        "OLLAMA_CONTEXT_LENGTH": str(WINDOW),
        "OLLAMA_HOST": f"{host}:{port}",
        "OLLAMA_MODELS": str(folder / "models"),
        "OLLAMA_NO_CLOUD": "1",
    }
    command, log = [folder / "env/bin/ollama", "serve"], home / "serve.log"
    with (
        log.open("wb") as output,
        subprocess.Popen(command, env=environ, stdout=output, stderr=output) as server,
    ):
        try:
            deadline = time.monotonic() + 60
            while b"Listening on" not in log.read_bytes():
                assert server.poll() is None and time.monotonic() < deadline, log.read_text()
                time.sleep(0.05)
            yield {"provider": "ollama", "base_url": f"http://{host}:{port}", "model": MODEL}
        finally:
            server.terminate()
