"""Class labels: integers, booleans, strings, or floats with whole values."""

from __future__ import annotations

import numbers
from typing import Any

import numpy as np
from numpy.typing import NDArray

from sepcore._base.checks import check_unmasked, first_index, listed_out, plain_array, position
from sepcore._base.limits import MAX_CELLS, MAX_LABEL_BYTES, check_limit

_FAMILIES = {
    "b": "booleans",
    "S": "bytes",
    **dict.fromkeys("iuf", "numbers"),
    **dict.fromkeys("UO", "strings"),
}
_EXPECTED = "labels must be classes: all integers, all strings or all booleans"


def family(labels: NDArray[Any]) -> str:
    """What the labels are; two arrays can share a label only if they are of one family."""
    return _FAMILIES[labels.dtype.kind]


def _family_of(label: object) -> str | None:
    if isinstance(label, (bool, np.bool_)):
        return "booleans"
    if isinstance(label, numbers.Real):
        return "numbers"
    return "strings" if isinstance(label, str) else "bytes" if isinstance(label, bytes) else None


def as_labels(values: Any, name: str) -> NDArray[Any]:
    """Check `values` and return them as an array in native byte order. Object dtype is kept for strings."""
    values = listed_out(values, name)
    if isinstance(values, (list, tuple)):
        check_unmasked(values, name)
        labels = _from_sequence(values, name)
    else:
        labels = plain_array(values, name)
        if labels.dtype.kind in "OT":
            labels = labels.astype(object, copy=False)
            if _common_family(labels, name) != "strings":
                labels = _from_sequence(labels.tolist(), name)
    if labels.dtype.kind not in _FAMILIES or (labels.dtype.kind == "f" and labels.itemsize > 8):
        raise TypeError(f"{name} has dtype {labels.dtype}; {_EXPECTED}")
    if labels.dtype.kind == "f":
        continuous = ~np.isfinite(labels) | (labels != np.floor(labels))
        if continuous.any():
            index = first_index(continuous)
            raise ValueError(
                f"{position(name, index)} is {labels[index]}; {_EXPECTED}, not continuous values"
            )
    return labels.astype(labels.dtype.newbyteorder("="), copy=False)


def _from_sequence(values: Any, name: str) -> NDArray[Any]:
    """NumPy would turn [1, "a"] into strings and round [-1, 2**63]; both are refused here."""
    try:
        objects = np.array(values, dtype=object)
    except ValueError as error:
        raise ValueError(f"{name} is ragged; expected rows of equal length") from error
    if _common_family(objects, name) in ("strings", "bytes"):
        check_limit(4 * objects.size * max(map(len, objects.flat)), MAX_LABEL_BYTES, f"bytes of {name}")
    labels = np.array(values)
    if labels.dtype.kind == "f" and all(isinstance(v, int) and 0 <= v < 2**64 for v in objects.flat):
        labels = objects.astype(np.uint64)
    if labels.dtype == object or ((labels.astype(object) != objects) & (labels == labels)).any():
        raise ValueError(f"{name} has values that no one NumPy type holds unchanged")
    return labels


def _common_family(objects: NDArray[Any], name: str) -> str | None:
    families = {_family_of(label) for label in {type(label): label for label in objects.flat}.values()}
    if None in families or len(families) > 1:
        expected = _family_of(objects.flat[0])
        for index, label in np.ndenumerate(objects):
            if expected is None or _family_of(label) != expected:
                raise TypeError(f"{position(name, index)} is {label!r:.60}; {_EXPECTED}")
    return families.pop() if families else None


def distinct_labels(labels: NDArray[Any]) -> tuple[NDArray[Any], NDArray[np.intp]]:
    """The distinct labels, and the position among them of each. Objects keep the order of first sight."""
    if labels.dtype != object:
        return np.unique(labels, return_inverse=True)
    # Sorting a million Python strings takes seconds; hashing them does not.
    seen: dict[object, int] = {}
    positions = np.fromiter((seen.setdefault(label, len(seen)) for label in labels), np.intp, len(labels))
    return np.fromiter(seen, object, len(seen)), positions


def number_classes(labels: NDArray[Any]) -> tuple[NDArray[Any], NDArray[np.int32]]:
    """The sorted classes, and the position among them of each label."""
    distinct, positions = distinct_labels(labels)
    classes, ranks = np.unique(distinct, return_inverse=True)
    return classes, ranks.astype(np.int32)[positions]


def index_classes(labels: NDArray[Any], classes: Any) -> tuple[NDArray[Any], NDArray[np.int32]]:
    """Return the sorted classes, and the position among them of each label, flat."""
    present, positions = number_classes(labels.ravel())
    if classes is None:
        return present, positions
    classes = _checked_classes(classes, labels)
    found = np.minimum(np.searchsorted(classes, present), len(classes) - 1)
    missing = (classes[found] != present)[positions].reshape(labels.shape)
    if missing.any():
        index = first_index(missing)
        raise ValueError(
            f"{position('labels', index)} is {labels.item(index)!r:.60}, which is not in classes"
        )
    return classes, found.astype(np.int32)[positions]


def _checked_classes(values: Any, labels: NDArray[Any]) -> NDArray[Any]:
    classes = as_labels(values, "classes")
    if classes.ndim != 1 or not classes.size:
        raise ValueError(f"classes has shape {classes.shape}; expected (c,) with c ≥ 1")
    check_limit(classes.size, MAX_CELLS, "classes")
    if family(classes) != family(labels):
        raise TypeError(f"classes holds {family(classes)}, but labels holds {family(labels)}")
    unsorted = classes[1:] <= classes[:-1]
    if unsorted.any():
        at = int(np.argmax(unsorted)) + 1
        raise ValueError(f"classes[{at}] is {classes.item(at)!r:.60}; classes must be sorted and distinct")
    with np.errstate(all="ignore"):
        like_labels = classes.astype(labels.dtype)
    return like_labels if np.array_equal(like_labels, classes) else classes.copy()


def short_list(classes: NDArray[Any]) -> str:
    """The first few, for a model's repr."""
    shown = ", ".join(f"{label!r:.24}" for label in classes[:6].tolist())
    return f"[{shown}, ... {len(classes)} in all]" if len(classes) > 6 else f"[{shown}]"


def as_fill_value(value: Any, labels: NDArray[Any]) -> NDArray[Any]:
    """`value` as an array of one element in the dtype of `labels`, which must hold it unchanged."""
    fill = np.empty(1, labels.dtype)
    if labels.dtype == object:
        fill[0] = value
        return fill
    fits = _family_of(value) == family(labels)
    if fits:
        value = value.item() if isinstance(value, np.generic) else value
        try:
            with np.errstate(all="ignore"):
                fill = np.array([value]).astype(labels.dtype)
            fits = fill.item() == value or (value != value and labels.dtype.kind == "f")
        except (OverflowError, ValueError):
            fits = False
    if not fits:
        raise ValueError(f"fill_value {value!r:.60} does not fit the labels' dtype, {labels.dtype}")
    return fill


def check_comparable(labels: NDArray[Any], name: str, classes: NDArray[Any]) -> None:
    """Text never equals a number, and an error rate of 1 would hide the mistake."""
    families = {family(labels), family(classes)}
    if len(families) > 1 and families != {"numbers", "booleans"}:
        raise TypeError(f"{name} holds {family(labels)}, but the model's labels are {family(classes)}")
