"""Runs a check on generated inputs, and counts them."""

from collections import Counter

import hypothesis
import pytest

from tests.fuzz.caps import memory_cap, time_cap

TRIED = Counter()


@pytest.fixture
def fuzz(long, seed):
    """`fuzz(kind, inputs, check, (quick, long))` checks up to so many of a strategy's inputs."""

    def run(kind, inputs, check, counts):
        @hypothesis.seed(seed)
        @hypothesis.settings(
            max_examples=counts[long],
            suppress_health_check=list(hypothesis.HealthCheck),
            phases=["generate"],  # inputs are short already, and shrinking takes minutes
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
