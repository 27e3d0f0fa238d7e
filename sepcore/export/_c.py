"""One C99 header: the model's tables, and the few functions that read them."""

from __future__ import annotations

import hashlib
import os
import re
from collections.abc import Iterable
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, DTypeLike

from sepcore._base.atomic import atomic_path
from sepcore._base.limits import check_limit
from sepcore._base.text import listed
from sepcore._base.version import __version__
from sepcore._kernels.mode import in_default_mode
from sepcore._model.certificate import as_float_dtype
from sepcore._model.network import Network, partition_of, parts_of
from sepcore._model.partition import Partition, cell_classes
from sepcore.export import _c_source as source
from sepcore.export._c_float import float_parts
from sepcore.export._c_integer import integer_parts
from sepcore.export._quantize import INTEGER_TYPES, integer_type, quantize_axes

MAX_TABLE_ENTRIES = 2**23


@in_default_mode
def to_c(
    model: Partition | Network,
    path: str | os.PathLike[str],
    *,
    name: str = "model",
    dtype: DTypeLike | None = None,
    max_abs: ArrayLike | None = None,
    weight_bits: int | None = None,
) -> None:
    """Write one C99 header that needs no allocation and at most libm. It also compiles as C++.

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
    dtype : "float64", "float32", "int8", "uint8", "int16" or "uint16", optional
        By default float64. With ``"float32"`` the functions use no ``double``. With an integer type there is
        only ``NAME_predict``, which takes that type, uses no floating point and no libm, and equals
        ``quantize(model, dtype).predict`` on every input.
    max_abs : float or array_like of shape (d,), optional
        As for `to_onnx`. With an integer type it changes no code, and the header states a bound for it.
    weight_bits : int, optional
        For an integer type, as for `quantize`.

    Raises
    ------
    ValueError
        If no `dtype` is given and float64 is not proven; with an integer type, as for `quantize`.

    Warns
    -----
    UserWarning
        As for `to_onnx`; with an integer type, as for `quantize`.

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
    whole = integer_type(dtype)
    check_limit(
        _count_entries(partition if whole else model), MAX_TABLE_ENTRIES, "table entries in a C header"
    )
    if whole:
        model, axes = quantize_axes(partition, whole, weight_bits, max_abs)
        parts = integer_parts(partition, axes, model, name, whole, max_abs)
    else:
        parts = float_parts(model, name, None if dtype is None else _as_float_type(dtype), max_abs)
    parts["tables"] = "\n\n".join([parts["tables"], *_label_tables(partition_of(model), name)])
    feature_name = source.NAMED_FEATURES if partition.feature_names else source.UNNAMED_FEATURES
    # With the content in the guard, two different models of one name clash loudly instead of one vanishing.
    digest = hashlib.sha256((parts["tables"] + parts["functions"]).encode()).hexdigest()[:16]
    header = source.HEADER.substitute(
        parts,
        name=name,
        version=__version__,
        guard=f"SEPCORE_{name}_{digest}",
        constants=_constants(model, name),
        feature_name_body=feature_name.substitute(name=name),
    )
    with atomic_path(path) as temporary:
        temporary.write_bytes(header.encode("ascii"))


def _as_float_type(dtype: DTypeLike) -> np.dtype[Any]:
    try:
        return as_float_dtype(dtype)
    except ValueError:
        names = listed(["float32", "float64", *INTEGER_TYPES])
        raise ValueError(f"dtype is {dtype!r:.60}; expected one of {names}") from None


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


def _label_tables(p: Partition, name: str) -> Iterable[str]:
    index = source.index_type(len(p.classes) - 1)
    yield source.array(f"{index} {name}_cell_classes", map(str, cell_classes(p).tolist()))
    yield source.array(f"char *const {name}_class_names", map(source.string, p.classes.tolist()))
    if p.feature_names:
        yield source.array(f"char *const {name}_feature_names", map(source.string, p.feature_names))
