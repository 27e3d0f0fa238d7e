"""`sepcore refit`: moves a model to where the levels of a new file lie."""

from __future__ import annotations

import argparse
from typing import Any

import numpy as np

import sepcore
from sepcore._base.atomic import atomic_path
from sepcore._cli import _options
from sepcore._cli._console import say, write_fields
from sepcore._cli._models import describe_cuts, describe_shape, load_rule
from sepcore._cli._rows import read_with_classes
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
    parser.add_argument("data", metavar="DATA", help=_options.DATA_HELP)
    parser.add_argument("-o", "--output", required=True, metavar="NEW.json", help="where to save the result")
    parser.add_argument("--label", metavar="COLUMN", help="the data's column of true classes, if it has one")
    parser.add_argument("--keep-projections", action="store_true", help="move only the cuts")
    _options.add_features_option(parser)
    parser.add_argument("--skip-missing", action="store_true", help="drop rows that have a missing value")
    _options.add_reading_options(parser)


def run(arguments: argparse.Namespace) -> None:
    _options.refuse_overwriting(arguments.output, arguments.data, arguments.model)
    model = load_rule(arguments.model)
    old = partition_of(model)
    with atomic_path(arguments.output) as temporary:
        X, y = read_with_classes(old, arguments)
        new = sepcore.refit(old, X, y, keep_projections=arguments.keep_projections)
        if not isinstance(model, sepcore.Network):
            model = new
        elif new is not old:
            model = sepcore.build_network(new, model.epsilon, codes=model.codes)
        sepcore.save(model, temporary)
    before, after = old.predict(X), new.predict(X)
    fields = [("rows", f"{len(X):,}"), ("shape", describe_shape(new)), *describe_cuts(new)]
    fields.append(("relabelled", f"{np.count_nonzero(before != after):,}"))
    if y is not None:
        fields.append(("errors", f"{np.count_nonzero(after != y):,}, from {np.count_nonzero(before != y):,}"))
    write_fields(*fields)
    say(f"saved {arguments.output}")
