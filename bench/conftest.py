"""Collects each benchmark's times, and prints them at the end of the run."""

import contextlib
import os

import pytest
from report import tables
from turns import in_turns

ALL_CORES = os.sched_getaffinity(0) if hasattr(os, "sched_getaffinity") else None
COMPARISONS = []
COSTS = {}

# Before any runtime starts its threads, so that none can use a second core.
if ALL_CORES:
    os.sched_setaffinity(0, {max(ALL_CORES)})


def pytest_addoption(parser):
    parser.addoption("--seed", type=int, default=0, help="for the models and rows")


@pytest.fixture(scope="session")
def seed(request):
    return request.config.getoption("--seed")


@pytest.fixture
def measure(benchmark):
    """`measure((series, point), function, n_rows)` keeps the best time, and returns the result."""
    from threadpoolctl import threadpool_limits

    def timed(key, function, n_rows, rounds=15):
        benchmark.group = key[0]
        with threadpool_limits(1):
            result = benchmark.pedantic(function, rounds=rounds, warmup_rounds=1)
        COSTS[key] = benchmark.stats.stats.min / n_rows * 1e9
        return result

    return timed


@pytest.fixture
def compare():
    """`compare(title, case, calls, limits)` times `calls` in turns; `limits` are for the rivals' ratios."""
    from threadpoolctl import threadpool_limits

    def compared(title, case, calls, limits=(), **options):
        with threadpool_limits(1):
            COMPARISONS.append((title, case, in_turns(calls, **options), limits))

    return compared


@pytest.fixture
def all_cores():
    with contextlib.ExitStack() as restore:
        if ALL_CORES:
            restore.callback(os.sched_setaffinity, 0, os.sched_getaffinity(0))
            os.sched_setaffinity(0, ALL_CORES)
        yield


def pytest_terminal_summary(terminalreporter):
    terminalreporter.write_line(tables(COMPARISONS, COSTS))
