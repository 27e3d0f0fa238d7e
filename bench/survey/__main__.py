"""Runs the survey: `make survey SEED=0 DRAWS=200 ONLY="fit levels.lump"`. ONLY takes the starts of names."""

import argparse
import sys
import time
from concurrent.futures import ProcessPoolExecutor
from functools import partial

from survey import all_families, run_draw

# The shares of a family's draws that may be wrong, and that may warn or be refused besides.
MOST_WRONG, MOST_DOUBTFUL = 0.01, 0.03
SHOWN_DRAWS = 8


def timed_draw(name, seed, number):
    start = time.process_time()
    return run_draw(name, seed, number), time.process_time() - start


def report(name, numbers, results):
    """Print a family's line and its failures, and return whether it passes."""
    outcomes, seconds = zip(*results, strict=True)
    kinds = [outcome.kind for outcome in outcomes]
    wrong, warned, refused = map(kinds.count, ("wrong", "warned", "refused"))
    passes = wrong <= MOST_WRONG * len(kinds) and warned + refused <= MOST_DOUBTFUL * len(kinds)
    counts = f"{len(kinds):5} {wrong:5} {warned:6} {refused:7}"
    print(f"{name:32} {counts} {sum(seconds) / len(kinds):8.3f}{'' if passes else '  FAILS'}")
    listed = [
        pair for pair in zip(numbers, outcomes, strict=True) if pair[1].kind != "right" or len(kinds) == 1
    ]
    for number, (kind, detail) in listed[:SHOWN_DRAWS]:
        print(f"    draw {number} {kind}: {detail:.300}")
    sys.stdout.flush()
    return passes


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("only", nargs="*", default=[""])
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--draws", type=int, default=200)
    parser.add_argument("--replay", type=int, nargs="+", metavar="DRAW", help="run only these draws")
    parser.add_argument("--workers", type=int, help="processes (default: one for each core)")
    arguments = parser.parse_args()
    names = [name for name in all_families() if name.startswith(tuple(arguments.only))]
    if not names:
        parser.error(f"no family's name starts so; they are {', '.join(all_families())}")
    numbers = arguments.replay or range(arguments.draws)
    print(f"{'family':32} draws wrong warned refused s a draw")
    with ProcessPoolExecutor(arguments.workers) as pool:
        each = map if arguments.workers == 1 else pool.map
        passed = [
            report(name, numbers, each(partial(timed_draw, name, arguments.seed), numbers)) for name in names
        ]
    print(f"To replay a draw: make survey SEED={arguments.seed} ONLY=FAMILY REPLAY=DRAW")
    return not all(passed)


if __name__ == "__main__":
    sys.exit(main())
