"""Starts a server process. Nothing heavy is imported before the client has been answered."""

import gc
import os
import signal
import sys
from types import ModuleType

from crystal_mcp.config import Config
from crystal_mcp.interfaces.mcp.front import Front, Replies, take_standard_streams


def over_stdio(config: Config) -> None:
    # Python's own handler would wait for the thread that reads from the client.
    signal.signal(signal.SIGINT, signal.SIG_DFL)
    Front(*take_standard_streams(), Replies(config.folder)).install()
    load_app().run_stdio(config)


def load_app() -> ModuleType:
    # FastMCP would ask the network for updates, and read the `.env` of the user's project.
    os.environ.update(FASTMCP_CHECK_FOR_UPDATES="off", FASTMCP_ENV_FILE="")
    os.environ.setdefault("FASTMCP_LOG_LEVEL", "WARNING")
    usual = sys.getswitchinterval()
    sys.setswitchinterval(0.0005)  # lets the front's thread in between imports
    gc.disable()  # a tenth off the start, and a second off the exit
    from crystal_mcp.interfaces.mcp import app

    gc.freeze()
    gc.enable()
    sys.setswitchinterval(usual)
    return app
