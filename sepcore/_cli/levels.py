"""`sepcore levels`: from a file with no labels to a model."""

from __future__ import annotations

import argparse
from typing import TYPE_CHECKING, Any

import numpy as np

import sepcore
from sepcore._base.atomic import atomic_path
from sepcore._base.text import counted, listed
from sepcore._cli import _options
from sepcore._cli._centres import centres
from sepcore._cli._console import fields, progress_bar, say, write_lines
from sepcore._cli._models import describe_shape
from sepcore._cli._rows import read_to_fit
from sepcore._cli._rule import model_in_words
from sepcore._model.base import replaced
from sepcore._model.partition import cell_classes

if TYPE_CHECKING:
    from sepcore import Partition

_EXAMPLES = """
sepcore levels pulses.csv --features height -o model.json
sepcore levels plates/*.xlsx --features signal --names neg,weak,pos -o model.json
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
        help="the number of levels, or of those along each projection (default: as many as the rows show)",
    )
    parser.add_argument(
        "--false-alarm",
        type=_options.share,
        default=0.01,
        metavar="SHARE",
        help="the share of single lumps that may be cut (default 0.01)",
    )
    parser.add_argument(
        "--names",
        type=_options.name_list,
        metavar="NAMES",
        help="comma-separated names for the levels, in the order printed: with one feature, lowest first",
    )
    _options.add_fitting_options(parser)


def run(arguments: argparse.Namespace) -> None:
    _options.refuse_overwriting(arguments.output, *arguments.data)
    _options.refuse_shared_columns(arguments)
    with atomic_path(arguments.output) as temporary, progress_bar() as report:
        training = read_to_fit(arguments, None, report)
        X, _, weights = training.rows
        options = {"shape": arguments.shape, "false_alarm": arguments.false_alarm, "sample_weight": weights}
        found = sepcore.find_levels(X, progress=report, **options, **_options.search_options(arguments))
        partition, X = training.in_file_order(found), X[:, np.argsort(training.order)]
        if arguments.names:
            partition = _named(partition, X, weights, arguments.names)
        lines = ["levels:", *centres(partition, X, weights, with_rows=True), ""]
        sepcore.save(partition, temporary)
    write_lines([*lines, *model_in_words(partition, brief=True), ""])
    write_lines(fields(("features", listed(training.names)), ("shape", describe_shape(partition))))
    if partition.labels.size == 1 and not arguments.shape:
        say("no valley has enough evidence; if you know the number of levels, give it with --shape")
    say(f"saved {arguments.output}")


def _named(partition: Partition, X: np.ndarray, weights: np.ndarray | None, names: list[str]) -> Partition:
    from sepcore._fit.levels.describe import describe_levels
    from sepcore._tables.labels import as_classes

    levels = describe_levels(partition, X, sample_weight=weights)["label"].tolist()
    if len(names) != len(levels):
        raise ValueError(
            f"--names gives {counted(len(names), 'name')} for {counted(len(levels), 'level')}; "
            "run without --names to see them"
        )
    given = dict(zip(levels, names, strict=True))
    classes = as_classes([given.get(label, f"cell {label}") for label in partition.classes.tolist()])
    labels = np.array(classes.tolist())[cell_classes(partition)].reshape(partition.shape)
    return replaced(partition, labels=labels, classes=None, class_costs=None)


def _shape(text: str) -> int | tuple[int, ...]:
    sizes = [size.strip() for size in text.split(",")]
    if not all(size.isdecimal() and int(size) for size in sizes):
        raise argparse.ArgumentTypeError(f"expected positive whole numbers, such as 4 or 8,8, not {text!r}")
    return tuple(map(int, sizes)) if len(sizes) > 1 else int(text)
