"""Runs the race: `python -m race [NAME ...]`, with `bench` on the path. It needs GCC.

A name is a group, or the start of a case's name. The loops are built for the kernel set in use.
"""

import argparse
import statistics
from pathlib import Path

import numpy as np

import sepcore
from race import calls, decide, network, soft, sweep, worst
from race.harness import BLOCK

GROUPS = network.GROUPS | decide.GROUPS | worst.GROUPS | soft.GROUPS
ON_REQUEST = {
    "calls": calls.small_calls,
    "tables": calls.column_tables,
    "threads": calls.two_threads,
    "real": calls.real_input,
    "mixtures": soft.new_mixtures,
    "sweep": sweep.sweep,
}


def run_group(group, cases, seed):
    title = f"{group} ({sepcore.backend()}), ns a row"
    print(f"{title:42}    ours    loop   floor  ours/loop  block of {BLOCK}")
    ratios = []
    for name, (case, *arguments) in cases.items():
        result = case(np.random.default_rng(seed), *arguments)
        print(f"{name:42}", "{:7.2f} {:7.2f} {:7.2f} {:10.2f} {:14.2f}".format(*result), flush=True)
        ratios.append(result[-2:])
    means = map(statistics.geometric_mean, zip(*ratios, strict=True))
    print(f"{'geometric mean':66}", "{:10.2f} {:14.2f}".format(*means))


def main():
    parser = argparse.ArgumentParser(prog="python -m race", description=__doc__)
    names_help = f"by default {', '.join(GROUPS)}; on request {', '.join(ON_REQUEST)}"
    parser.add_argument("names", nargs="*", default=list(GROUPS), metavar="NAME", help=names_help)
    parser.add_argument("--seed", type=int, default=0, help="for the models and rows")
    parser.add_argument("--data", type=Path, metavar="FOLDER", help=f"with {', '.join(calls.REAL_FILES)}")
    parser.add_argument("--plot", type=Path, default="sweep.png", metavar="FILE", help="for the sweep")
    options = parser.parse_args()
    starts = tuple(name for name in options.names if name not in GROUPS | ON_REQUEST)
    for start in starts:
        if not any(name.startswith(start) for cases in GROUPS.values() for name in cases):
            parser.error(f"{start!r} is no group, and starts the name of no case")
    for group, cases in GROUPS.items():
        if chosen := {
            name: case for name, case in cases.items() if group in options.names or name.startswith(starts)
        }:
            run_group(group, chosen, options.seed)
    for name in filter(ON_REQUEST.__contains__, options.names):
        ON_REQUEST[name](options)


if __name__ == "__main__":
    main()
