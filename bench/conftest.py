"""Collects each benchmark's best time per row, and prints the ratios at the end of the run."""

import contextlib
import os

import pytest
from report import tables

ALL_CORES = os.sched_getaffinity(0) if hasattr(os, "sched_getaffinity") else None
NANOSECONDS = {}

# Before any runtime starts its threads: JAX has no other dependable way to stay on one core.
if ALL_CORES:
    os.sched_setaffinity(0, {max(ALL_CORES)})


def pytest_addoption(parser):
    parser.addoption("--seed", type=int, default=0, help="for the models and rows")


@pytest.fixture(scope="session")
def seed(request):
    return request.config.getoption("--seed")


@pytest.fixture
def measure(benchmark):
    """`measure(key, function, n_rows)` times the function and returns its result."""
    from threadpoolctl import threadpool_limits

    def timed(key, function, n_rows, rounds=15):
        benchmark.group = key[0]
        with threadpool_limits(1):
            result = benchmark.pedantic(function, rounds=rounds, warmup_rounds=1)
        NANOSECONDS[key] = benchmark.stats.stats.min / n_rows * 1e9
        return result

    return timed


@pytest.fixture
def all_cores():
    with contextlib.ExitStack() as restore:
        if ALL_CORES:
            restore.callback(os.sched_setaffinity, 0, os.sched_getaffinity(0))
            os.sched_setaffinity(0, ALL_CORES)
        yield


def pytest_terminal_summary(terminalreporter):
    terminalreporter.write_line(tables(NANOSECONDS))
