"""Caps on the time and memory that an input may cost."""

import faulthandler
import sys
import time
from contextlib import contextmanager

import psutil

CPU_SECONDS = 15
HUNG_SECONDS = 300
MEMORY = 1 << 30


@contextmanager
def memory_cap():
    """Beyond what the process holds already. Only Linux and FreeBSD can enforce it."""
    if not hasattr(psutil, "RLIMIT_DATA"):
        yield
        return
    process = psutil.Process()
    before = process.rlimit(psutil.RLIMIT_DATA)
    process.rlimit(psutil.RLIMIT_DATA, (process.memory_info().data + MEMORY, before[1]))
    try:
        yield
    finally:
        process.rlimit(psutil.RLIMIT_DATA, before)


@contextmanager
def time_cap():
    """In CPU time, which a busy machine does not stretch. A hang ends the run with its stack."""
    start = time.process_time()
    faulthandler.dump_traceback_later(HUNG_SECONDS, exit=True, file=sys.__stderr__)
    try:
        yield
    finally:
        faulthandler.cancel_dump_traceback_later()
    assert time.process_time() - start < CPU_SECONDS
