"""The `crystal` command."""

import gc
import os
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
    if sys.argv[1:2] in (["hook"], ["search"]):
        # NumPy would start a spinning thread for each core, and a search has no use for them.
        os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    if sys.argv[1:] == ["mcp"]:  # a client is waiting, and click takes 30 ms to load
        from crystal_mcp.config import Config
        from crystal_mcp.interfaces.leader import stdio

        stdio.run(Config())
    elif sys.argv[1:] == ["hook"] or sys.argv[1:-1] == ["hook", "--data-dir"]:
        from crystal_mcp.interfaces.clients import hook

        hook.main(*sys.argv[3:])
    else:
        if _can_be_relayed(sys.argv[1:]):
            _exit_if_the_leader_runs(sys.argv[1:])
        from crystal_mcp.interfaces.cli.root import run

        run()


def _can_be_relayed(arguments: list[str]) -> bool:
    """The leader shows no progress bar, and draws only for a Unix terminal that takes UTF-8."""
    if arguments[:1] == ["search"]:
        if not os.isatty(1):
            return True
        return os.isatty(2) and os.name == "posix" and sys.stdout.encoding.lower() == "utf-8"
    return arguments[:1] == ["import"] and not (os.isatty(1) or os.isatty(2))


def _exit_if_the_leader_runs(arguments: list[str]) -> None:
    """Loading a command takes far longer than running it. `relay` is the leader's side."""
    from crystal_mcp.system import calling

    seconds = None if arguments[0] == "import" else calling.ANSWER_SECONDS
    columns = 0
    if os.isatty(1):
        import shutil

        columns = shutil.get_terminal_size().columns
    request = {"arguments": arguments, "variables": dict(os.environ), "columns": columns}
    printed = calling.leaders_answer("command", request, seconds)
    if printed is None:
        return
    try:
        for stream, text in (sys.stdout, printed["stdout"]), (sys.stderr, printed["stderr"]):
            stream.buffer.write(text.encode())
            stream.flush()
    except OSError:  # such as a pipe into `head`
        os._exit(1)
    os._exit(printed["exit_code"])
