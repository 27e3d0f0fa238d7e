"""One C99 header: the model's tables, and the few functions that read them."""

from __future__ import annotations

import decimal
import hashlib
import math
import os
import re
import textwrap
from collections.abc import Iterable
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, DTypeLike

from sepcore._base.atomic import atomic_path
from sepcore._base.checks import FloatArray
from sepcore._base.limits import check_limit
from sepcore._base.version import __version__
from sepcore._model.certificate import as_float_dtype
from sepcore._model.network import Network, partition_of, parts_of
from sepcore._model.partition import Partition, cell_classes
from sepcore._model.stage_bounds import SATURATION, Precision, projection_error
from sepcore.export import _c_source as source
from sepcore.export._precision import Guarantee, prove, rounded

MAX_TABLE_ENTRIES = 2**23
# `shrink` is small enough that no sum of scaled products overflows.
_TYPES = {
    "float32": {"real": "float", "f": "f", "limits": "FLT", "digits": "24", "shrink": f"{2.0**-76!r}f"},
    "float64": {"real": "double", "f": "", "limits": "DBL", "digits": "53", "shrink": f"{2.0**-530!r}"},
}
# Written in octal: quotes and backslashes, but also whatever could form a trigraph or look like a comment.
_SPECIAL_BYTES = re.compile(rb"[^A-Za-z0-9 _.,:;()\[\]<>=+!-]")


def to_c(
    model: Partition | Network,
    path: str | os.PathLike[str],
    *,
    name: str = "model",
    dtype: DTypeLike = "float64",
    max_abs: ArrayLike | None = None,
) -> None:
    """Write one C99 header that needs no allocation and nothing but libm. It also compiles as C++.

    It defines ``int32_t NAME_predict(const double *x)``, which classifies with the partition and returns the
    position in ``classes``, or -1 for NaN or infinity. For a network it also defines
    ``void NAME_evaluate(const double *x, double *out)``. The file appears whole or not at all.

    Parameters
    ----------
    model : Partition or Network
        Its tables may have up to 2**23 entries. No dense form is built.
    path : str or path
    name : str
        A C identifier that starts everything in the header, so that several models fit in one program.
    dtype : "float64" or "float32"
        With ``"float32"`` the functions take ``float``, and use no ``double``.
    max_abs : float or array_like of shape (d,), optional
        The largest ``|x_j|`` that the model will see. By default, the largest that can be certified.

    Warns
    -----
    UserWarning
        As for `to_onnx`. For a Partition, what must be proven is that labels are right on the support.

    Examples
    --------
    >>> to_c(Partition([1.0], [0, 1, 2], ["A", "B"], margin=0.1), "cell.h", name="cell")
    >>> from pathlib import Path
    >>> "int32_t cell_predict(const double *x)" in Path("cell.h").read_text()
    True
    """
    partition = partition_of(model)
    if not isinstance(name, str) or not re.fullmatch(r"[A-Za-z][A-Za-z0-9_]*", name):
        raise ValueError(
            f"name is {name!r:.60}; expected a C identifier: a letter, then letters, digits or _"
        )
    checked = as_float_dtype(dtype)
    check_limit(_count_entries(model), MAX_TABLE_ENTRIES, "table entries in a C header")
    fields = {"name": name, "version": __version__, **_TYPES[checked.name]}
    tables = "\n\n".join(_tables(model, name, checked))
    evaluate = _evaluate(model, fields, checked) if isinstance(model, Network) else ""
    guarantee = prove(model, partial(_is_proven, model), checked, max_abs)
    feature_name = source.NAMED_FEATURES if partition.feature_names else source.UNNAMED_FEATURES
    # With the content in the guard, two different models of one name clash loudly instead of one vanishing.
    digest = hashlib.sha256((tables + evaluate).encode()).hexdigest()[:16]
    header = source.HEADER.substitute(
        fields,
        guard=f"SEPCORE_{name}_{digest}",
        rounding_comment=_rounding_comment(model, name, checked, guarantee),
        evaluate_comment=source.EVALUATE_COMMENT.substitute(fields) if evaluate else "",
        constants=_constants(model, name),
        tables=tables,
        feature_name_body=feature_name.substitute(fields),
        evaluate=evaluate,
    )
    with atomic_path(path) as temporary:
        temporary.write_bytes(header.encode("ascii"))


def _is_proven(model: Partition | Network, dtype: np.dtype[Any], max_abs: Any) -> bool:
    """The header promises both: right labels from the partition, and a network within its epsilon."""
    if isinstance(model, Network) and not model.certify(dtype, max_abs).holds:
        return False
    partition = partition_of(model)
    return bool((_cut_errors(partition, dtype, max_abs) < partition.margin).all())


def _cut_errors(partition: Partition, dtype: np.dtype[Any], max_abs: Any) -> FloatArray:
    """For each projection, how near a cut ``a·x`` must be for rounding to put it on the wrong side."""
    sizes = np.full(partition.projections.shape[1], max_abs)
    return np.array([projection_error(a, sizes, 0.0, Precision.of(dtype)) for a in partition.projections])


def _count_entries(model: Partition | Network) -> int:
    p = partition_of(model)
    codes = model.codes.size if isinstance(model, Network) and model.codes is not None else 0
    return p.projections.size + sum(p.shape) + p.labels.size + p.classes.size + codes


def _constants(model: Partition | Network, name: str) -> str:
    p = partition_of(model)
    counts = {
        "FEATURES": p.projections.shape[1],
        "CLASSES": len(p.classes),
        "AXES": len(p.shape),
        "CELLS": p.labels.size,
    }
    if isinstance(model, Network):
        counts["OUTPUTS"] = parts_of(model).n_outputs
    return "\n".join(f"#define {name}_N_{noun} {count}" for noun, count in counts.items())


def _tables(model: Partition | Network, name: str, dtype: np.dtype[Any]) -> Iterable[str]:
    p, real = partition_of(model), _TYPES[dtype.name]["real"]
    index = "uint8_t" if len(p.classes) <= 2**8 else "uint16_t" if len(p.classes) <= 2**16 else "int32_t"
    weights = rounded(p.projections, dtype, "projections")
    yield _array(f"{real} {name}_projections", _literals(weights))
    yield _array(f"int32_t {name}_shape", map(str, p.shape))
    yield "/* The lower edge of each interval, axis after axis. */\n" + _array(
        f"{real} {name}_edges", _literals(_edges(model, dtype))
    )
    yield _array(f"{index} {name}_cell_classes", map(str, cell_classes(p).tolist()))
    yield _array(f"char *const {name}_class_names", map(_string, p.classes.tolist()))
    if p.feature_names:
        yield _array(f"char *const {name}_feature_names", map(_string, p.feature_names))
    if isinstance(model, Network) and model.codes is not None:
        yield _array(f"{real} {name}_codes", _literals(rounded(model.codes, dtype, "codes")))
    if isinstance(model, Network) and parts_of(model).axes:
        scales = np.array([stage.scale for stage in parts_of(model).axes])
        yield _array(f"{real} {name}_axis_scales", _literals(rounded(scales, dtype, "scales")))


def _edges(model: Partition | Network, dtype: np.dtype[Any]) -> Any:
    """Rounded up, so that ``z >= edge`` has the exact answer for every z of this type."""
    p = partition_of(model)
    exact = np.concatenate([edges[:-1] for edges in p.boundaries])
    if not (isinstance(model, Network) and model.depth == 2):
        # Only a 2-layer network has a unit on its first boundary.
        exact[np.cumsum((0, *p.shape[:-1]))] = -np.inf
    finite = np.isfinite(exact)
    edges = np.full(len(exact), -np.inf, dtype)
    edges[finite] = rounded(exact[finite], dtype, "boundaries")
    with np.errstate(over="ignore", under="ignore"):
        return np.where(edges.astype(np.float64) < exact, np.nextafter(edges, dtype.type(np.inf)), edges)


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
    relative = Precision.of(dtype).after(int(np.count_nonzero(p.projections, axis=1).max()) + 5)
    text = (
        f"Rounding may change the answer of {name}_predict only where a projection a.x lies within "
        f"{_round_up(relative)} * (the sum of |a[j] * x[j]|) of a boundary, underflow aside. "
    )
    if guarantee.max_abs is None:
        text += "NOT PROVEN: no guarantee holds in this precision, for any max_abs."
    else:
        sizes = ", ".join(map(repr, np.atleast_1d(guarantee.max_abs).tolist()))
        errors = ", ".join(map(_round_up, _cut_errors(p, dtype, guarantee.max_abs)))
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
    return textwrap.fill(text, 108, initial_indent=" * ", subsequent_indent=" * ", break_on_hyphens=False)


def _round_up(value: float) -> str:
    return f"{float(decimal.Context(prec=3, rounding=decimal.ROUND_UP).create_decimal(value)):.3g}"


def _literals(values: FloatArray) -> list[str]:
    """Decimal, since C++ has had hexadecimal floats only since 2017. Each reads back to the bit."""
    spell = "{:.8e}f".format if values.dtype == np.float32 else repr
    infinity = "HUGE_VALF" if values.dtype == np.float32 else "HUGE_VAL"
    return [
        spell(value) if math.isfinite(value) else "-" * (value < 0) + infinity
        for value in values.ravel().tolist()
    ]


def _string(label: object) -> str:
    data = label if isinstance(label, bytes) else str(label).encode("utf-8", "surrogatepass")
    return '"' + _SPECIAL_BYTES.sub(lambda match: b"\\%03o" % match[0][0], data).decode("ascii") + '"'


def _array(declaration: str, items: Iterable[str]) -> str:
    lines = ["   "]
    for item in items:
        if len(lines[-1]) + len(item) > 106 and lines[-1].strip():
            lines.append("   ")
        lines[-1] += f" {item},"
    return f"static const {declaration}[] = {{\n" + "\n".join(lines) + "\n};"
