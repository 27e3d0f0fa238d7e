"""Properties and counterexamples as lines of text, in each version of VNN-LIB."""

from __future__ import annotations

from collections.abc import Callable
from decimal import Decimal
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from sepcore._model.network import Network, parts_of
from sepcore.export._boxes import Box, code_limits
from sepcore.export._precision import rounded_up


class Syntax(NamedTuple):
    property: Callable[[Network, Box], list[str]]
    witness: Callable[[NDArray[Any], NDArray[Any]], list[str]]


def _property_1(net: Network, box: Box) -> list[str]:
    X, Y = _variables("{}_{}", net)
    unsafe = _unsafe(Y, box.target, code_limits(net, box.target))
    lines = _opening(box, X, [f"(declare-const {variable} Real)" for variable in X + Y])
    return [*lines, "(assert (or", *(f"    (and {clause})" for clause in unsafe), "))"]


def _property_2(net: Network, box: Box) -> list[str]:
    X, Y = _variables("{}[0,{}]", net)
    if (limits := code_limits(net, box.target)) is not None:
        # Numbers have the network's type here. Rounded outwards, they leave the same float32 outputs unsafe.
        float32 = np.dtype(np.float32)
        limits = -rounded_up(-limits[0], float32, "codes"), rounded_up(limits[1], float32, "codes")
    declarations = [
        "(vnnlib-version <2.0>)",
        "(declare-network model",
        f"    (declare-input X float32 [1,{len(X)}])",
        f"    (declare-output Y float32 [1,{len(Y)}])",
        ")",
    ]
    lines, unsafe = _opening(box, X, declarations), _unsafe(Y, box.target, limits)
    if len(unsafe) == 1:
        return [*lines, f"(assert {unsafe[0]})"]
    return [*lines, "(assert (or", *(f"    {clause}" for clause in unsafe), "))"]


def _variables(form: str, net: Network) -> list[list[str]]:
    sizes = {"X": net.partition.projections.shape[1], "Y": parts_of(net).n_outputs}
    return [[form.format(name, j) for j in range(size)] for name, size in sizes.items()]


def _opening(box: Box, X: list[str], declarations: list[str]) -> list[str]:
    lines = [f"; Unsafe if an input in the box is not given the class at position {box.target}.", ""]
    lines += [*declarations, ""]
    for x, lower, upper in zip(X, box.lower, box.upper, strict=True):
        lines += [f"(assert (>= {x} {_exact(lower)}))", f"(assert (<= {x} {_exact(upper)}))"]
    return [*lines, ""]


def _unsafe(Y: list[str], target: int, limits: tuple[Any, Any] | None) -> list[str]:
    if limits is None:
        return [f"(>= {y} {Y[target]})" for j, y in enumerate(Y) if j != target]
    return [
        f"({sign} {y} {_exact(limit)})"
        for sign, side in zip(("<=", ">="), limits, strict=True)
        for y, limit in zip(Y, side, strict=True)
    ]


def _witness_1(x: NDArray[Any], y: NDArray[Any]) -> list[str]:
    """The form in which VNN-COMP wants a verifier's own counterexample."""
    pairs = [
        f"({name}_{j} {_exact(value)})" for name, row in (("X", x), ("Y", y)) for j, value in enumerate(row)
    ]
    return ["(" + "\n ".join(pairs) + ")"]


def _witness_2(x: NDArray[Any], y: NDArray[Any]) -> list[str]:
    """The standard's form of an assignment: each tensor's name, type and shape, then a value a line."""
    return [f"X float32 [1,{len(x)}]", *map(_exact, x), f"Y float32 [1,{len(y)}]", *map(_exact, y)]


def _exact(value: Any) -> str:
    """Every digit and no exponent, so that a reader in any precision gets the same number."""
    text = f"{Decimal(float(value)):f}"
    return text if "." in text else text + ".0"


SYNTAXES = {"1.0": Syntax(_property_1, _witness_1), "2.0": Syntax(_property_2, _witness_2)}
