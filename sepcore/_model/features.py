"""What a model remembers of its features: their names, the range that it was fitted on, and their units."""

from __future__ import annotations

from collections import Counter
from typing import Any

import numpy as np

from sepcore._base.checks import FloatArray, as_array, check_finite, exact_float64, frozen
from sepcore._base.units import Units

REMEMBERED = ("feature_names", "feature_range", "units")


def as_features(n_features: int, names: Any, feature_range: Any, units: Any) -> dict[str, Any]:
    """The checked attributes of a model."""
    return {
        "_n_features": n_features,
        "feature_names": as_feature_names(names, n_features),
        "feature_range": _as_range(feature_range, n_features),
        "units": _as_units(units, n_features),
    }


def as_feature_names(values: Any, n_features: int) -> tuple[str, ...] | None:
    if values is None:
        return None
    if isinstance(values, (str, bytes)) or not np.iterable(values):
        raise TypeError(f"feature_names is {values!r:.60}; expected a sequence of {n_features} strings")
    names = tuple(values)
    if len(names) != n_features:
        raise ValueError(f"feature_names has {len(names)} names; expected {n_features}, one per feature")
    uses = Counter(name for name in names if isinstance(name, str))
    for at, name in enumerate(names):
        if not isinstance(name, str):
            raise TypeError(f"feature_names[{at}] is {name!r:.60}; expected a string")
        if uses[name] > 1:
            raise ValueError(f"feature_names[{at}] is {name!r:.60}, which appears more than once")
    return tuple(map(str, names))


def _as_range(values: Any, n_features: int) -> FloatArray | None:
    if values is None:
        return None
    ends = exact_float64(as_array(values, "feature_range"), "feature_range")
    if ends.shape != (n_features, 2):
        raise ValueError(
            f"feature_range has shape {ends.shape}; expected ({n_features}, 2), "
            "the least and the greatest value of each feature"
        )
    check_finite(ends, "feature_range")
    if (backwards := ends[:, 0] > ends[:, 1]).any():
        at = int(np.argmax(backwards))
        raise ValueError(f"feature_range[{at}] is {ends[at].tolist()}; expected the least value first")
    return frozen(ends)


def _as_units(values: Any, n_features: int) -> Units | None:
    if values is None:
        return None
    if isinstance(values, (str, bytes)) or not np.iterable(values):
        raise TypeError(f"units is {values!r:.60}; expected a string or None for each feature")
    units = tuple(values)
    if len(units) != n_features:
        raise ValueError(f"units has {len(units)} entries; expected {n_features}, one per feature")
    for at, unit in enumerate(units):
        if not (unit is None or isinstance(unit, str)):
            raise TypeError(f"units[{at}] is {unit!r:.60}; expected a string or None")
    return tuple(str(unit) if unit else None for unit in units) if any(units) else None
