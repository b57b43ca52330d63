"""Runs a check on generated inputs, under caps on time and memory."""

import faulthandler
import sys
import time
from collections import Counter
from contextlib import contextmanager

import hypothesis
import psutil
import pytest

CPU_SECONDS = 5
HUNG_SECONDS = 300
MEMORY = 1 << 30
TRIED = Counter()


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


@pytest.fixture
def fuzz(long, seed):
    """`fuzz(kind, inputs, check, (quick, long))` checks up to so many of a strategy's inputs."""

    def run(kind, inputs, check, counts):
        @hypothesis.seed(seed)
        @hypothesis.settings(
            max_examples=counts[long],
            suppress_health_check=list(hypothesis.HealthCheck),
            phases=["generate", "shrink"],
        )
        @hypothesis.given(inputs)
        def each(input):
            TRIED[kind] += 1
            with time_cap():
                check(input)

        with memory_cap():
            each()

    return run


def pytest_terminal_summary(terminalreporter):
    if TRIED:
        terminalreporter.section("generated inputs")
        for kind, count in [*TRIED.items(), ("in all", TRIED.total())]:
            terminalreporter.line(f"{count:9,}  {kind}")
