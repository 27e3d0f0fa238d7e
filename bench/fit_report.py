"""The tables of the fitting benchmark, in Markdown, and the targets that were missed."""

import time

MISSES = []


def timed(function, *arguments, **options):
    """The result and the CPU seconds, which other programs on the machine hardly change."""
    start = time.process_time()
    return function(*arguments, **options), time.process_time() - start


def heading(*columns):
    print()
    row(*columns)
    row(*["---"] * len(columns))


def row(*cells):
    print("|", " | ".join(map(str, cells)), "|", flush=True)


def verdict(met, target):
    if not met:
        MISSES.append(target)
    return "met" if met else "MISSED"
