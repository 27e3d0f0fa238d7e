"""`sepcore refit`: moves a model to where the levels of a new file lie."""

from __future__ import annotations

import argparse
from typing import Any

import sepcore
from sepcore._base.atomic import atomic_path
from sepcore._cli import _options
from sepcore._cli._console import amount, fields, progress_bar, say, write_lines
from sepcore._cli._models import with_units
from sepcore._cli._rows import read_for_model
from sepcore._cli._rule import model_in_words
from sepcore._model.base import classifier_of

_EXAMPLES = """
sepcore refit model.json today.csv -o today.json
sepcore refit model.json pilots.csv --label symbol -o locked.json
"""


def register(subparsers: Any) -> None:
    parser = _options.add_command(
        subparsers, "refit", run, "follow a model's levels as they drift", _EXAMPLES
    )
    parser.add_argument("model", metavar="MODEL.json", help="a saved partition, network or mixture")
    _options.add_data(parser)
    parser.add_argument("-o", "--output", required=True, metavar="NEW.json", help="where to save the result")
    parser.add_argument("--label", metavar="COLUMN", help="the data's column of true classes, if it has one")
    parser.add_argument("--keep-projections", action="store_true", help="move only the cuts")
    _options.add_features_option(parser)
    _options.add_row_options(parser)


def run(arguments: argparse.Namespace) -> None:
    _options.refuse_overwriting(arguments.output, *arguments.data, arguments.model)
    _options.refuse_shared_columns(arguments)
    old = sepcore.load(arguments.model)
    with atomic_path(arguments.output) as temporary, progress_bar() as report:
        rows, units = read_for_model(old, arguments, report)
        X, y, weights = rows
        new = sepcore.refit(old, X, y, keep_projections=arguments.keep_projections, sample_weight=weights)
        sepcore.save(with_units(new, units), temporary)
    before, after = (classifier_of(model).predict(X) for model in (old, new))
    pairs = [("rows", amount(rows.total())), ("relabelled", amount(rows.total(before != after)))]
    if y is not None:
        pairs.append(("errors", f"{amount(rows.total(after != y))}, from {amount(rows.total(before != y))}"))
    write_lines([*fields(*pairs), "", *model_in_words(new, brief=True)])
    say(f"saved {arguments.output}")
