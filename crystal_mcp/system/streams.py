"""Standard input and output, for a process that speaks a protocol over them."""

import os
from typing import BinaryIO


def take_standard_streams() -> tuple[BinaryIO, BinaryIO]:
    """The two streams. Stray prints, child processes and libraries can no longer reach them.

    On Windows this also prevents a deadlock. A library such as NumPy inspects standard input as
    it loads, and that waits for as long as another thread is reading from it.
    """
    streams = os.fdopen(os.dup(0), "rb"), os.fdopen(os.dup(1), "wb")
    with open(os.devnull, "rb") as nothing:  # noqa: PTH123
        os.dup2(nothing.fileno(), 0)
    os.dup2(2, 1)
    return streams
