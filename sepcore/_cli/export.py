"""`sepcore export`: a model as an ONNX file or a C header."""

from __future__ import annotations

import argparse
from typing import Any

import sepcore
from sepcore._cli import _options
from sepcore._cli._console import UsageError, say
from sepcore._cli._models import load_rule, network_of
from sepcore._model.network import partition_of

_EXAMPLES = """
sepcore export model.json -o model.onnx
sepcore export model.json -o network.onnx --epsilon 0.01 --max-abs 100
sepcore export model.json -o readout.h --name readout --dtype int16
"""


def register(subparsers: Any) -> None:
    parser = _options.add_command(
        subparsers, "export", run, "write a model as an ONNX file or a C header", _EXAMPLES
    )
    parser.add_argument("model", metavar="MODEL.json", help="a saved partition, network or mixture")
    parser.add_argument("-o", "--output", required=True, metavar="FILE.onnx|FILE.h", help="the file to write")
    parser.add_argument(
        "--dtype",
        choices=["float32", "float64", "int8", "uint8", "int16", "uint16"],
        help="the type of the input (default: for ONNX, float32 where that is proven, else float64; for C, "
        "float64); an integer type gives a C header with no floating point",
    )
    parser.add_argument("--network", action="store_true", help="export the network of a saved partition")
    parser.add_argument(
        "--decision", action="store_true", help="export the partition alone, as predict uses it"
    )
    parser.add_argument(
        "--max-abs",
        type=_options.positive_number,
        metavar="NUMBER",
        help="the largest input for which rounding must be harmless (default: twice the training range)",
    )
    parser.add_argument("--name", help="the prefix of the C header's names (default: model)")
    _options.add_network_options(parser)


def run(arguments: argparse.Namespace) -> None:
    _options.refuse_overwriting(arguments.output, arguments.model)
    kind = _options.output_kind(arguments.output, (".h", ".onnx") if arguments.name else (".onnx", ".h"))
    if arguments.name and kind == ".onnx":
        raise UsageError("--name is for a C header")
    whole = arguments.dtype not in (None, "float32", "float64")
    if whole and kind == ".onnx":
        raise UsageError(f"--dtype {arguments.dtype} is for a C header")
    decision = arguments.decision or whole
    network = arguments.network or arguments.epsilon or arguments.scale
    if decision and network:
        raise UsageError(
            "--decision or an integer type leaves out the network of --network, --epsilon or --scale"
        )

    from sepcore.export import to_c, to_onnx

    given = {name: getattr(arguments, name) for name in ("dtype", "max_abs", "name")}
    options = {name: value for name, value in given.items() if value is not None}
    model: Any
    if decision:
        model = partition_of(load_rule(arguments.model))
    elif network or kind == ".h":  # A header decides with the partition, and has the network beside it.
        model = network_of(load_rule(arguments.model), arguments)
    else:
        model = sepcore.load(arguments.model)
    (to_onnx if kind == ".onnx" else to_c)(model, arguments.output, **options)
    say(f"wrote {arguments.output}")
    if kind == ".onnx" and isinstance(model, sepcore.Network) and model.depth == 4:
        say(
            "note: near a boundary, a 4-layer network can give the label of an unrelated cell. For noisy "
            "input, export with --decision, which gives the rule that predict uses"
        )
