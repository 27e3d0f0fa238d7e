"""`sepcore levels`: from a file with no labels to a model."""

from __future__ import annotations

import argparse
from typing import TYPE_CHECKING, Any

import numpy as np

import sepcore
from sepcore._base.atomic import atomic_path
from sepcore._base.text import listed
from sepcore._cli import _options
from sepcore._cli._console import UsageError, progress_bar, say, write_fields
from sepcore._cli._models import describe_cuts, describe_shape
from sepcore._cli._rows import features_to_fit, read_to_fit
from sepcore._model.base import replaced

if TYPE_CHECKING:
    from sepcore import Partition

_EXAMPLES = """
sepcore levels pulses.csv --features height -o model.json
sepcore levels symbols.parquet --features i,q --shape 8,8 -o model.json
sepcore levels histogram.csv --features code --weights count -o model.json
"""


def register(subparsers: Any) -> None:
    parser = _options.add_command(
        subparsers, "levels", run, "find the levels of rows that have no labels", _EXAMPLES
    )
    parser.add_argument("data", metavar="DATA", help=_options.DATA_HELP)
    parser.add_argument("-o", "--output", required=True, metavar="MODEL.json", help="where to save the model")
    parser.add_argument(
        "--shape",
        type=_shape,
        metavar="K[,K...]",
        help="the number of levels along each projection (default: as many as the rows give evidence for)",
    )
    _options.add_fitting_options(parser, max_projections=2)
    _options.add_reading_options(parser)


def run(arguments: argparse.Namespace) -> None:
    from sepcore._tables.opening import open_table

    _options.refuse_overwriting(arguments.output, arguments.data)
    named = [*([arguments.weights] if arguments.weights else []), *(arguments.features or arguments.exclude)]
    if len(set(named)) < len(named):
        raise UsageError("--weights, --features and --exclude must name different columns")
    with atomic_path(arguments.output) as temporary, progress_bar() as report:
        with open_table(arguments.data, _options.reading_hints(arguments, named)) as table:
            complete = read_to_fit(table, None, arguments, report)
        X, names, order = features_to_fit(table, complete, arguments)
        weights = complete.matrix[:, 0] if arguments.weights else None
        found = sepcore.find_levels(
            X,
            shape=arguments.shape,
            sample_weight=weights,
            max_projections=arguments.max_projections,
            max_cells=arguments.max_cells,
            seed=arguments.seed,
            progress=report,
        )
        partition = replaced(found, projections=found.projections[:, np.argsort(order)], feature_names=names)
        sepcore.save(partition, temporary)
    _summarise(partition, np.bincount(found.assign(X), weights, found.labels.size), len(X))
    if partition.labels.size == 1 and not arguments.shape:
        say("no valley has enough evidence; if you know the number of levels, give it with --shape")
    say(f"saved {arguments.output}")


def _shape(text: str) -> tuple[int, ...]:
    sizes = [size.strip() for size in text.split(",")]
    if not all(size.isdecimal() and int(size) for size in sizes):
        raise argparse.ArgumentTypeError(f"expected positive whole numbers, such as 4 or 8,8, not {text!r}")
    return tuple(map(int, sizes))


def _summarise(partition: Partition, counts: np.ndarray, rows: int) -> None:
    write_fields(
        ("rows", f"{rows:,}"),
        ("features", listed(partition.feature_names or ())),
        ("shape", describe_shape(partition)),
        *describe_cuts(partition),
        ("in each cell", listed(map(round, counts.tolist()), 64)),
    )
