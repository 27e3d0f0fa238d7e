"""`sepcore calibrate`: fits the noise around a model's classes, so that `predict` can give probabilities."""

from __future__ import annotations

import argparse
from collections.abc import Iterator
from typing import Any

import numpy as np

import sepcore
from sepcore._base.atomic import atomic_path
from sepcore._base.text import counted, listed
from sepcore._cli import _options
from sepcore._cli._console import fields, progress_bar, say, write_lines
from sepcore._cli._models import load_rule, with_units
from sepcore._cli._rows import read_for_model
from sepcore._model.network import partition_of

_EXAMPLES = """
sepcore calibrate model.json shots.csv --label state -o mixture.json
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
    _options.add_features_option(parser)
    parser.add_argument("--skip-missing", action="store_true", help="drop rows that have a missing value")
    parser.set_defaults(weights=None)


def run(arguments: argparse.Namespace) -> None:
    _options.refuse_overwriting(arguments.output, *arguments.data, arguments.model)
    partition = partition_of(load_rule(arguments.model))
    with atomic_path(arguments.output) as temporary, progress_bar() as report:
        (X, y, _), units = read_for_model(partition, arguments, report)
        mixture = sepcore.calibrate(partition, X, y)
        sepcore.save(with_units(mixture, units), temporary)
    decided = partition.predict(X)
    write_lines(
        fields(
            ("rows", f"{len(X):,}"),
            ("classes", listed(mixture.classes.tolist())),
            ("mixture", counted(len(mixture.means), "Gaussian")),
            *([] if y is None else _scores(mixture, X, y, decided)),
        )
    )
    if absent := set(partition.classes.tolist()) - set((decided if y is None else y).tolist()):
        say(f"note: no row has the class {listed(sorted(absent))}, so the model's cells stand in for it")
    if y is None:
        say("note: without --label the model's own errors are unseen, so overlapping classes look too sure")
    say(f"saved {arguments.output}")


def _scores(
    mixture: sepcore.Mixture, X: np.ndarray, y: np.ndarray, decided: np.ndarray
) -> Iterator[tuple[str, str]]:
    wrong, before = np.count_nonzero(mixture.predict(X) != y), np.count_nonzero(decided != y)
    yield "errors", f"{wrong:,} on these rows; the model makes {before:,}"
    step, loss = max(_PIECE // len(mixture.classes), 1), 0.0
    for start in range(0, len(X), step):
        truth = np.searchsorted(mixture.classes, y[start : start + step])
        given = mixture.predict_proba(X[start : start + step])[np.arange(len(truth)), truth]
        loss -= np.log(np.maximum(given, np.finfo(float).tiny)).sum()
    yield "log loss", f"{loss / len(X):.4g} nats a row"
