"""The `crystal` command."""

import gc
import os
import sys


def main() -> None:
    gc.set_threshold(20_000)  # imports make many objects and little garbage
    if sys.argv[1:-1] == ["hook", "--data-dir"]:  # as `crystal setup` registers it
        os.environ["CRYSTAL_DATA_DIR"] = sys.argv[3]
        del sys.argv[2:]
    if sys.argv[1:] == ["mcp"]:  # a client is waiting, and click takes 30 ms to load
        from crystal_mcp.config import Config
        from crystal_mcp.server.start import over_stdio

        over_stdio(Config())
    elif sys.argv[1:] == ["hook"]:
        from crystal_mcp import hook

        hook.main()
    else:
        from crystal_mcp.cli.root import run

        run()
