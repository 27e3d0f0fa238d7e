"""The floating-point header: the partition's decision, and a network's outputs."""

from __future__ import annotations

import math
from collections.abc import Iterable
from typing import Any

import numpy as np

from sepcore._base.checks import FLOAT64, FloatArray
from sepcore._model.network import Network, partition_of, parts_of
from sepcore._model.partition import Partition
from sepcore._model.stage_bounds import SATURATION
from sepcore.export import _c_float_source as source
from sepcore.export._c_source import array, paragraph
from sepcore.export._precision import (
    Guarantee,
    bound_text,
    cut_distances,
    keeps_epsilon,
    keeps_labels,
    prove,
    relative_cut_distance,
    rounded,
    rounded_edges,
)

# `shrink` is small enough that no sum of scaled products overflows.
_TYPES = {
    "float32": {"real": "float", "f": "f", "limits": "FLT", "digits": "24", "shrink": f"{2.0**-76!r}f"},
    "float64": {"real": "double", "f": "", "limits": "DBL", "digits": "53", "shrink": f"{2.0**-530!r}"},
}
_FAST_MATH = "Do not compile with -ffast-math or -Ofast: they remove the test for NaN and infinity."


def float_parts(model: Partition | Network, name: str, dtype: Any, max_abs: Any) -> dict[str, str]:
    """This header's fields of `HEADER`. With no `dtype` it is in float64, which must be proven."""
    promises = [
        keeps_labels(partition_of(model)),
        *([keeps_epsilon(model)] if isinstance(model, Network) else []),
    ]
    guarantee = prove(model, dtype, max_abs, *promises, candidates=[FLOAT64], stacklevel=4)
    dtype = guarantee.dtype
    fields = {"name": name, **_TYPES[dtype.name]}
    tables = "\n\n".join(_tables(model, name, dtype))
    functions, comment = source.PREDICT.substitute(fields), ""
    if isinstance(model, Network):
        functions += _evaluate(model, fields, dtype)
        comment = source.EVALUATE_COMMENT.substitute(fields)
    return {
        "element": fields["real"],
        "needs": "nothing but libm",
        "bad_rows": ", or -1 if one is NaN or infinite",
        "comment": f"{comment}{_rounding_comment(model, name, dtype, guarantee)}\n{paragraph(_FAST_MATH)}",
        "includes": source.INCLUDES.substitute(fields),
        "tables": tables,
        "functions": functions,
    }


def _tables(model: Partition | Network, name: str, dtype: np.dtype[Any]) -> Iterable[str]:
    p, real = partition_of(model), _TYPES[dtype.name]["real"]
    yield array(f"{real} {name}_projections", _literals(rounded(p.projections, dtype, "projections")))
    yield array(f"int32_t {name}_shape", map(str, p.shape))
    # Only a 2-layer network has a unit on its first boundary.
    edges = rounded_edges(p, dtype, keep_first=isinstance(model, Network) and model.depth == 2)
    yield "/* The lower edge of each interval, axis after axis. */\n" + array(
        f"{real} {name}_edges", _literals(edges)
    )
    if isinstance(model, Network) and model.codes is not None:
        yield array(f"{real} {name}_codes", _literals(rounded(model.codes, dtype, "codes")))
    if isinstance(model, Network) and parts_of(model).axes:
        scales = np.array([stage.scale for stage in parts_of(model).axes])
        yield array(f"{real} {name}_axis_scales", _literals(rounded(scales, dtype, "scales")))


def _evaluate(net: Network, fields: dict[str, str], dtype: np.dtype[Any]) -> str:
    grid = net.depth == 4
    # As in the kernels, a grid's flat index is not divided by √n, so that its knots are exact.
    scale = rounded(np.array([net.scale / math.sqrt(len(net.partition.shape))]), dtype, "scales")
    return source.EVALUATE.substitute(
        fields,
        saturation=int(SATURATION[dtype]),
        add_step=(source.ONE_HOT_STEP if net.codes is None else source.CODES_STEP).substitute(fields),
        position=(source.GRID_POSITION if grid else source.SLAB_POSITION).substitute(fields),
        scale=_literals(scale)[0],
        first_unit=int(parts_of(net).output.slabs.boundaries[0] == -np.inf),
        knot="(({real})i - 0.5{f})".format(**fields) if grid else f"{fields['name']}_edges[i]",
    )


def _rounding_comment(
    model: Partition | Network, name: str, dtype: np.dtype[Any], guarantee: Guarantee
) -> str:
    p = partition_of(model)
    text = (
        f"Rounding may change the answer of {name}_predict only where a projection a.x lies within "
        f"{bound_text(relative_cut_distance(p, dtype))} * (the sum of |a[j] * x[j]|) of a boundary, "
        "underflow aside. "
    )
    if guarantee.max_abs is None:
        text += "NOT PROVEN: no guarantee holds in this precision, for any max_abs."
    else:
        sizes = ", ".join(map(repr, np.atleast_1d(guarantee.max_abs).tolist()))
        errors = ", ".join(map(bound_text, cut_distances(p, dtype, guarantee.max_abs)))
        text += (
            f"With every |x[j]| at most max_abs = {sizes}, that is within {errors}, "
            f"against a margin of {', '.join(map(repr, p.margin.tolist()))}. "
        )
        if not guarantee.holds:
            text += "NOT PROVEN: the guarantee may fail in this precision."
        elif isinstance(model, Network):
            text += (
                "For such x in the support the label is proven right, and every output is proven to be "
                f"within epsilon = {model.epsilon!r} of its code."
            )
        else:
            text += "For such x in the support the label is proven right."
    return paragraph(text)


def _literals(values: FloatArray) -> list[str]:
    """Decimal, since C++ has had hexadecimal floats only since 2017. Each reads back to the bit."""
    spell = "{:.8e}f".format if values.dtype == np.float32 else repr
    # avr-libc has no HUGE_VAL or HUGE_VALF, and its INFINITY is a double.
    infinity = f"({_TYPES[values.dtype.name]['real']})INFINITY"
    return [
        spell(value) if math.isfinite(value) else "-" * (value < 0) + infinity
        for value in values.ravel().tolist()
    ]
