"""`sepcore calibrate`: fits the noise around a model's classes, so that `predict` can give probabilities."""

from __future__ import annotations

import argparse
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

import numpy as np

import sepcore
from sepcore._base.atomic import atomic_path
from sepcore._base.text import counted, listed
from sepcore._cli import _options
from sepcore._cli._console import amount, fields, progress_bar, say, write_lines
from sepcore._cli._models import load_rule, with_units
from sepcore._cli._points import read_points
from sepcore._cli._rows import read_for_model
from sepcore._model.network import partition_of

if TYPE_CHECKING:
    from sepcore._tables.complete_rows import Rows

_EXAMPLES = """
sepcore calibrate model.json shots.csv --label state -o mixture.json
sepcore calibrate model.json pilots.csv --label symbol --points qam16.csv -o mixture.json
sepcore predict mixture.json new.csv --probabilities
"""
# Probabilities are scored so many at a time.
_PIECE = 2**20


def register(subparsers: Any) -> None:
    parser = _options.add_command(
        subparsers, "calibrate", run, "fit the noise around a model's classes, for probabilities", _EXAMPLES
    )
    parser.add_argument("model", metavar="MODEL.json", help="a saved partition or network")
    _options.add_data(parser)
    parser.add_argument(
        "-o", "--output", required=True, metavar="MIXTURE.json", help="where to save the mixture"
    )
    parser.add_argument(
        "--label", metavar="COLUMN", help="the column of true classes (default: the model's labels)"
    )
    _options.add_points_option(parser)
    _options.add_features_option(parser)
    _options.add_row_options(parser)


def run(arguments: argparse.Namespace) -> None:
    _options.refuse_overwriting(arguments.output, *arguments.data, arguments.model, arguments.points)
    _options.refuse_shared_columns(arguments)
    partition = partition_of(load_rule(arguments.model))
    points = read_points(arguments.points, arguments.label, partition.classes) if arguments.points else None
    with atomic_path(arguments.output) as temporary, progress_bar() as report:
        rows, units = read_for_model(partition, arguments, report, points)
        X, y, weights = rows
        mixture = sepcore.calibrate(
            partition, X, y, points=points.by_class if points else None, sample_weight=weights
        )
        sepcore.save(with_units(mixture, units), temporary)
    decided = partition.predict(X)
    write_lines(
        fields(
            ("rows", amount(rows.total())),
            ("classes", listed(mixture.classes.tolist())),
            *([] if y is None else _scores(mixture, rows, y, decided)),
            ("mixture", counted(len(mixture.means), "Gaussian")),
        )
    )
    absent = set(partition.classes.tolist()) - set((decided if y is None else y).tolist())
    if absent and not points:
        say(f"note: no row has the class {listed(sorted(absent))}, so the model's cells stand in for it")
    say(f"saved {arguments.output}")


def _scores(
    mixture: sepcore.Mixture, rows: Rows, y: np.ndarray, decided: np.ndarray
) -> Iterator[tuple[str, str]]:
    X, _, weights = rows
    wrong, before = (amount(rows.total(labels != y)) for labels in (mixture.predict(X), decided))
    yield "errors", f"{wrong} on these rows; the model makes {before}"
    step, given = max(_PIECE // len(mixture.classes), 1), np.empty(len(X))
    for start in range(0, len(X), step):
        truth = np.searchsorted(mixture.classes, y[piece := slice(start, start + step)])
        given[piece] = mixture.predict_proba(X[piece])[np.arange(len(truth)), truth]
    loss = np.average(-np.log(np.maximum(given, np.finfo(float).tiny)), weights=weights)
    yield "log loss", f"{loss:.4g} nats a row"
