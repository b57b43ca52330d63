"""A real server, and a real browser signed in to it."""

import asyncio
import os
import shutil
import subprocess
import sys
from contextlib import contextmanager

import pytest
from playwright.sync_api import sync_playwright

from crystal_mcp.config import Config
from crystal_mcp.interfaces.leader import daemon

QUIET = ["--disable-background-networking", "--disable-component-update", "--disable-quic"]


@contextmanager
def chromium():
    if not (program := shutil.which("chromium")):
        pytest.skip("chromium is not on PATH")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=program, args=QUIET)


@contextmanager
def dashboard(**options):
    """A page on a new server. A console error or a request to another address fails the test."""
    command = [sys.executable, "-m", "crystal_mcp", "serve"]
    with subprocess.Popen(command, env=os.environ | {"CRYSTAL_PORT": "0"}) as server:
        try:
            address, link = asyncio.run(daemon.entrance(Config()))
            with chromium() as browser:
                page = browser.new_page(base_url=address.url, **options)
                faults = _watch(page, address.url)
                page.goto(link)
                yield page
                assert faults == []
        finally:
            server.terminate()


def _watch(page, own):
    faults = []
    page.on("pageerror", lambda error: faults.append(str(error)))
    page.on("console", lambda said: said.type == "error" and faults.append(said.text))
    page.on("request", lambda sent: sent.url.startswith(f"{own}/") or faults.append(sent.url))
    return faults
