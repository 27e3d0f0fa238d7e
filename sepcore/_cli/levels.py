"""`sepcore levels`: from a file with no labels to a model."""

from __future__ import annotations

import argparse
from typing import Any

import sepcore
from sepcore._base.atomic import atomic_path
from sepcore._base.text import listed
from sepcore._cli import _options
from sepcore._cli._console import fields, progress_bar, say, write_lines
from sepcore._cli._models import describe_shape
from sepcore._cli._rows import read_to_fit
from sepcore._cli._rule import model_in_words

_EXAMPLES = """
sepcore levels pulses.csv --features height -o model.json
sepcore levels symbols.parquet --features i,q --shape 8,8 -o model.json
sepcore levels histogram.csv --features code --weights count -o model.json
"""


def register(subparsers: Any) -> None:
    parser = _options.add_command(
        subparsers, "levels", run, "find the levels of rows that have no labels", _EXAMPLES
    )
    _options.add_data(parser)
    parser.add_argument("-o", "--output", required=True, metavar="MODEL.json", help="where to save the model")
    parser.add_argument(
        "--shape",
        type=_shape,
        metavar="K[,K...]",
        help="the number of levels along each projection (default: as many as the rows give evidence for)",
    )
    _options.add_fitting_options(parser)


def run(arguments: argparse.Namespace) -> None:
    _options.refuse_overwriting(arguments.output, *arguments.data)
    _options.refuse_shared_columns(arguments)
    with atomic_path(arguments.output) as temporary, progress_bar() as report:
        training = read_to_fit(arguments, None, report)
        X, _, weights = training.rows
        found = sepcore.find_levels(
            X,
            shape=arguments.shape,
            sample_weight=weights,
            progress=report,
            **_options.search_options(arguments),
        )
        partition = training.in_file_order(found)
        sepcore.save(partition, temporary)
    import numpy as np

    counts = np.bincount(found.assign(X), weights, found.labels.size)
    write_lines([*model_in_words(partition, brief=True), ""])
    write_lines(
        fields(
            ("features", listed(training.names)),
            ("shape", describe_shape(partition)),
            ("in each cell", listed(map(round, counts.tolist()), 64)),
        )
    )
    if partition.labels.size == 1 and not arguments.shape:
        say("no valley has enough evidence; if you know the number of levels, give it with --shape")
    say(f"saved {arguments.output}")


def _shape(text: str) -> tuple[int, ...]:
    sizes = [size.strip() for size in text.split(",")]
    if not all(size.isdecimal() and int(size) for size in sizes):
        raise argparse.ArgumentTypeError(f"expected positive whole numbers, such as 4 or 8,8, not {text!r}")
    return tuple(map(int, sizes))
