"""The integer header: a quantised partition's decision, with no floating point and no library."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from string import Template
from typing import Any

import numpy as np

from sepcore._model.certificate import as_max_abs
from sepcore._model.partition import Partition
from sepcore.export._c_source import array, index_type, paragraph
from sepcore.export._precision import bound_text
from sepcore.export._quantize import WholeAxis, sum_range, within

# Each factor is cast before it is multiplied: where int has 16 bits, a uint16_t would make the product
# unsigned, and two int16_t would overflow. Indices are size_t, which is as narrow as the processor likes.
_PREDICT = Template("""\
${name}_FUNCTION int32_t ${name}_predict(const $element *x)
{
    const $weight *w = ${name}_projections;
    const $sum *edges = ${name}_edges;
    size_t cell = 0;
    for (size_t axis = 0; axis < ${name}_N_AXES; axis++) {
        const size_t n_intervals = (size_t)${name}_shape[axis];
        size_t low = 0, high = n_intervals;
        $sum z = 0;
        for (size_t j = 0; j < ${name}_N_FEATURES; j++)
            z = ($sum)(z + ($product)w[j] * ($product)x[j]);
        /* The interval with edges[low] <= z < edges[low + 1]. The first and the last extend for ever. */
        while (high - low > 1) {
            const size_t middle = low + (high - low) / 2;
            if (z >= edges[middle])
                low = middle;
            else
                high = middle;
        }
        cell = cell * n_intervals + low;
        w += ${name}_N_FEATURES;
        edges += n_intervals;
    }
    return ${name}_cell_classes[cell];
}
""")


def integer_parts(
    original: Partition, axes: Sequence[WholeAxis], quantised: Partition, name: str, dtype: str, max_abs: Any
) -> dict[str, str]:
    """This header's fields of `HEADER`."""
    limits = np.iinfo(dtype)
    weights = np.concatenate([axis.weights for axis in axes])
    # A term can be zero, so every partial sum lies within the range of the whole one.
    sums = [end for axis in axes for end in sum_range(axis.weights, limits.min, limits.max)]
    extremes = weights.min(), weights.max()
    products = [weight * x for weight in extremes for x in (limits.min, limits.max)]
    bits = {"weight": _bits(extremes), "product": _bits(products), "sum": _bits(sums)}
    types = {"element": f"{dtype}_t"} | {role: f"int{width}_t" for role, width in bits.items()}
    # The quantised cuts lie within the range of the sums, so the accumulator's type holds them.
    edges = [str(int(edge)) for axis in quantised.boundaries for edge in (0, *axis[1:-1].tolist())]
    tables = [
        array(f"{types['weight']} {name}_projections", map(str, weights)),
        array(f"{index_type(max(quantised.shape))} {name}_shape", map(str, quantised.shape)),
        "/* The lower edge of each interval, axis after axis. The first of each axis is never read. */\n"
        + array(f"{types['sum']} {name}_edges", edges),
    ]
    accumulator = (
        f"The accumulator has {bits['sum']} bits ({types['sum']}), and cannot overflow: for any x, every "
        f"sum lies in [{min(sums)}, {max(sums)}]. On every input, {name}_predict equals the "
        "quantised partition."
    )
    return {
        "element": types["element"],
        "needs": "integer arithmetic only",
        "bad_rows": "",
        "comment": f"{paragraph(accumulator)}\n{paragraph(_agreement(original, axes, limits, max_abs))}",
        "includes": "#include <stddef.h>\n#include <stdint.h>",
        "tables": "\n\n".join(tables),
        "functions": _PREDICT.substitute(types, name=name),
    }


def _bits(values: Iterable[int]) -> int:
    """The width of the narrowest signed type that holds all the values."""
    needed = max((~value if value < 0 else value).bit_length() for value in values) + 1
    return next(bits for bits in (8, 16, 32, 64) if bits >= needed)


def _agreement(p: Partition, axes: Sequence[WholeAxis], limits: Any, max_abs: Any) -> str:
    def distances(lowest: Any, highest: Any) -> str:
        return ", ".join(bound_text(axis.distance(lowest, highest)) for axis in axes)

    sizes = None if max_abs is None else np.atleast_1d(as_max_abs(max_abs, p)).tolist()
    if not any(axis.errors.any() for axis in axes):
        return "It agrees with the original partition on every input, at a distance of 0 from a cut too."
    text = (
        "It agrees with the original partition wherever each of that one's projections a.x is beyond a "
        f"distance of {distances(limits.min, limits.max)} from every cut, against a margin of "
        f"{', '.join(map(repr, p.margin.tolist()))}."
    )
    if sizes is not None:
        text += (
            f" With every |x[j]| at most max_abs = {', '.join(map(repr, sizes))}, the distance is "
            f"{distances(*within(limits, sizes))}."
        )
    return text
