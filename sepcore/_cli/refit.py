"""`sepcore refit`: moves a model to where the levels of a new file lie."""

from __future__ import annotations

import argparse
from typing import Any

import numpy as np

import sepcore
from sepcore._base.atomic import atomic_path
from sepcore._cli import _options
from sepcore._cli._console import fields, progress_bar, say, write_lines
from sepcore._cli._models import load_rule, with_units
from sepcore._cli._rows import read_for_model
from sepcore._cli._rule import rule_in_words
from sepcore._model.network import partition_of

_EXAMPLES = """
sepcore refit model.json today.csv -o today.json
sepcore refit model.json pilots.csv --label symbol -o locked.json
"""


def register(subparsers: Any) -> None:
    parser = _options.add_command(
        subparsers, "refit", run, "follow a model's levels as they drift", _EXAMPLES
    )
    parser.add_argument("model", metavar="MODEL.json", help="a saved partition or network")
    _options.add_data(parser)
    parser.add_argument("-o", "--output", required=True, metavar="NEW.json", help="where to save the result")
    parser.add_argument("--label", metavar="COLUMN", help="the data's column of true classes, if it has one")
    parser.add_argument("--keep-projections", action="store_true", help="move only the cuts")
    _options.add_features_option(parser)
    parser.add_argument("--skip-missing", action="store_true", help="drop rows that have a missing value")
    parser.set_defaults(weights=None)


def run(arguments: argparse.Namespace) -> None:
    _options.refuse_overwriting(arguments.output, *arguments.data, arguments.model)
    model = load_rule(arguments.model)
    old = partition_of(model)
    with atomic_path(arguments.output) as temporary, progress_bar() as report:
        (X, y, _), units = read_for_model(old, arguments, report)
        new = sepcore.refit(old, X, y, keep_projections=arguments.keep_projections)
        if not isinstance(model, sepcore.Network):
            model = new
        elif new is not old:
            model = sepcore.build_network(new, model.epsilon, codes=model.codes)
        sepcore.save(with_units(model, units), temporary)
    before, after = old.predict(X), new.predict(X)
    pairs = [("rows", f"{len(X):,}"), ("relabelled", f"{np.count_nonzero(before != after):,}")]
    if y is not None:
        pairs.append(("errors", f"{np.count_nonzero(after != y):,}, from {np.count_nonzero(before != y):,}"))
    write_lines([*fields(*pairs), "", *rule_in_words(new, brief=True)])
    say(f"saved {arguments.output}")
