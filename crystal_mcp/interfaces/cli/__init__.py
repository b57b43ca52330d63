"""The `crystal` command."""

import gc
import sys


def main() -> None:
    try:
        _dispatch()
    except KeyboardInterrupt:  # before click is there to catch it
        sys.exit(130)
    finally:
        gc.freeze()  # or Python would look through every object for garbage on its way out


def _dispatch() -> None:
    gc.set_threshold(100_000)  # imports make many objects and little garbage
    if sys.argv[1:] == ["mcp"]:  # a client is waiting, and click takes 30 ms to load
        from crystal_mcp.config import Config
        from crystal_mcp.interfaces.leader import stdio

        stdio.run(Config())
    elif sys.argv[1:] == ["hook"] or sys.argv[1:-1] == ["hook", "--data-dir"]:
        from crystal_mcp.interfaces.clients import hook

        hook.main(*sys.argv[3:])
    else:
        from crystal_mcp.interfaces.cli.root import run

        run()
