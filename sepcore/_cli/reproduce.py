"""`sepcore reproduce`: the paper's experiment, and the comparison with earlier work."""

from __future__ import annotations

import argparse
from pathlib import Path
from typing import Any

from sepcore._base.atomic import atomic_path
from sepcore._base.extras import require
from sepcore._cli._console import say
from sepcore._cli._options import add_command


def register(subparsers: Any) -> None:
    summary = "run the paper's experiment, and the comparison with earlier work"
    parser = add_command(
        subparsers, "reproduce", run, summary, "sepcore reproduce\nsepcore reproduce --plots figures"
    )
    parser.add_argument(
        "--plots", type=Path, metavar="DIR", help="also draw each experiment, as a PNG in DIR"
    )


def run(arguments: argparse.Namespace) -> None:
    from sepcore._reproduce import EXPERIMENTS

    if arguments.plots:
        # Whatever would stop the drawing should stop the run now, not after the experiments.
        figures = require("matplotlib.figure", "plot")
        arguments.plots.mkdir(parents=True, exist_ok=True)
    print(
        "Min and Chung, ISIT 2019. The column 'talk' quotes their talk; every other number is computed now."
    )
    for name, experiment in EXPERIMENTS.items():
        result = experiment()
        print(f"\n{result}", flush=True)
        if arguments.plots:
            figure, path = figures.Figure(layout="constrained"), arguments.plots / f"{name}.png"
            result.draw(figure)
            with atomic_path(path) as temporary:
                figure.savefig(temporary, format="png", dpi=110)
            say(f"drew {path}")
