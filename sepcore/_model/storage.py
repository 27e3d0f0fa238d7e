"""Model files: versioned, standard JSON. docs/model-files.md describes the format."""

from __future__ import annotations

import json
import math
import os
import re
from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

from sepcore._base.atomic import atomic_path
from sepcore._base.limits import MAX_LABEL_BYTES, MAX_MODEL_FILE_BYTES, MAX_PROJECTIONS, check_limit
from sepcore._kernels.mode import in_default_mode
from sepcore._model.base import arguments_of
from sepcore._model.mixture import Mixture
from sepcore._model.network import Network, assemble, partition_of
from sepcore._model.partition import Partition

# The version that brought each kind of model, and each optional field. A file has the oldest version that
# holds its model, so that the most releases can read it.
_VERSIONS = {"partition": 1, "network": 1, "mixture": 2, "feature_range": 3, "units": 3, "class_costs": 3}
FORMAT_VERSION = max(_VERSIONS.values())

_INFINITIES = {"-inf": -math.inf, "inf": math.inf}
_LABEL_DTYPE = re.compile(r"bool|u?int(8|16|32|64)|float(16|32|64)|object|[US]\d{1,8}")
# What JSON may hold for each kind of dtype.
_LABEL_TYPES: dict[str, set[type]] = {
    "b": {bool},
    "i": {int},
    "u": {int},
    "f": {int, float},
    "U": {str},
    "S": {str},
    "O": {str},
}


@in_default_mode
def save(model: Partition | Network | Mixture, path: str | os.PathLike[str]) -> None:
    """Write a model as readable JSON, exact to the bit. The file appears whole or not at all.

    Parameters
    ----------
    model : Partition, Network or Mixture
    path : str or path

    Examples
    --------
    >>> p = Partition([1.0], [-np.inf, 0.5, np.inf], ["low", "high"], margin=0.1)
    >>> save(p, "model.json")
    >>> load("model.json") == p
    True
    """
    sections = _describe(model)
    kind = next(iter(sections))
    version = max(_VERSIONS.get(key, 1) for name, section in sections.items() for key in (name, *section))
    document = {"format": "sepcore", "version": version, "kind": kind, **sections}
    content = (_to_json(document) + "\n").encode("ascii")
    check_limit(len(content), MAX_MODEL_FILE_BYTES, "bytes in a model file")
    with atomic_path(path) as temporary:
        temporary.write_bytes(content)


def _describe(model: Partition | Network | Mixture) -> dict[str, dict[str, Any]]:
    """The sections of the file. The first gives the kind."""
    if isinstance(model, Mixture):
        return {"mixture": _describe_mixture(model)}
    partition = _describe_partition(partition_of(model))
    if isinstance(model, Partition):
        return {"partition": partition}
    network = {
        "epsilon": model.epsilon,
        "scale": model.scale,
        "axis_scales": arguments_of(model)["axis_scales"],
        "codes": None if model.codes is None else model.codes.tolist(),
    }
    return {"network": network, "partition": partition}


def _describe_mixture(m: Mixture) -> dict[str, Any]:
    return {
        "feature_names": m.feature_names,
        **_optional(feature_range=m.feature_range, units=m.units),
        "projections": None if m.projections is None else m.projections.tolist(),
        "means": m.means.tolist(),
        "covariances": m.covariances.tolist(),
        "weights": m.weights.tolist(),
        "labels": _describe_labels(m.labels),
    }


def _describe_partition(p: Partition) -> dict[str, Any]:
    return {
        "feature_names": p.feature_names,
        **_optional(feature_range=p.feature_range, units=p.units, class_costs=p.class_costs),
        "projections": p.projections.tolist(),
        "boundaries": [[b if math.isfinite(b) else str(b) for b in axis.tolist()] for axis in p.boundaries],
        "margin": p.margin.tolist(),
        "classes": _describe_labels(p.classes),
        "labels": _describe_labels(p.labels),
    }


def _optional(**fields: Any) -> dict[str, Any]:
    return {key: np.asarray(value, object).tolist() for key, value in fields.items() if value is not None}


def _describe_labels(labels: NDArray[Any]) -> dict[str, Any]:
    kind = labels.dtype.kind
    values = np.char.decode(labels, "latin-1") if kind == "S" else labels
    return {"dtype": labels.dtype.str[1:] if kind in "US" else labels.dtype.name, "values": values.tolist()}


def _to_json(value: Any, indent: str = "") -> str:
    """One field to a line: `json` alone would put either everything, or every number, on one."""
    if not isinstance(value, dict):
        return json.dumps(value, allow_nan=False)
    fields = (f'{indent}  "{key}": {_to_json(item, indent + "  ")}' for key, item in value.items())
    return "{\n" + ",\n".join(fields) + f"\n{indent}}}"


@in_default_mode
def load(path: str | os.PathLike[str]) -> Partition | Network | Mixture:
    """Read a model that `save` wrote. Nothing in the file is ever run.

    Parameters
    ----------
    path : str or path

    Returns
    -------
    Partition, Network or Mixture

    Raises
    ------
    ValueError
        If the file is not a model, or is truncated, inconsistent, too large or from a newer version of the
        format. The message says which.

    Examples
    --------
    >>> save(Partition([1.0], [0, 1, 2], ["A", "B"], margin=0.1), "model.json")
    >>> load("model.json").predict([1.5]).tolist()
    ['B']
    """
    try:
        document = _parse(_read(path))
        _check_version(document)
        try:
            return _build(document)
        except (TypeError, ValueError, OverflowError) as error:
            raise ValueError(f"the model is inconsistent: {error}") from error
    except ValueError as error:
        raise ValueError(f"{os.fspath(path)}: {error}") from error


def _read(path: str | os.PathLike[str]) -> bytes:
    with open(os.fspath(path), "rb") as file:
        check_limit(os.fstat(file.fileno()).st_size, MAX_MODEL_FILE_BYTES, "bytes in a model file")
        # A pipe has no size to ask for, and a data file given by mistake shows in its first bytes.
        content = bytearray(file.read(2**16))
        if content.lstrip(b"\xef\xbb\xbf\xff\xfe\0 \t\r\n")[:1] not in (b"{", b"") or content[:64] == bytes(
            64
        ):
            raise ValueError("not a sepcore model file: it is not a JSON object")
        while piece := file.read(2**22):
            content += piece
            check_limit(len(content), MAX_MODEL_FILE_BYTES, "bytes in a model file")
    return bytes(content)


def _parse(content: bytes) -> Any:
    try:
        return json.loads(content, object_pairs_hook=_unique_fields, parse_constant=_refuse_constant)
    except json.JSONDecodeError as error:
        where = f"{error.msg}: line {error.lineno}, column {error.colno}"
        if error.doc.count("{") > error.doc.count("}") or not error.doc.rstrip().endswith("}"):
            raise ValueError(f"the file is truncated: its JSON ends early ({where})") from None
        raise ValueError(f"the file is not valid JSON ({where})") from None
    except UnicodeDecodeError as error:
        raise ValueError(
            f"the file is not UTF-8 or UTF-16 text, or is truncated (byte {error.start})"
        ) from None
    except RecursionError:
        raise ValueError("not a sepcore model file: its JSON is nested too deeply") from None


def _unique_fields(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    fields: dict[str, Any] = {}
    for key, value in pairs:
        if key in fields:
            raise ValueError(f"the model is inconsistent: the field {key!r:.60} appears twice")
        fields[key] = value
    return fields


def _refuse_constant(name: str) -> None:
    raise ValueError(f"the file is not valid JSON: it holds {name}")


def _check_version(document: dict[str, Any]) -> None:
    if document.get("format") != "sepcore":
        raise ValueError('not a sepcore model file: it lacks "format": "sepcore"')
    version = document.get("version")
    if type(version) is not int or version < 1:
        raise ValueError(
            f"the model is inconsistent: version is {version!r:.60}; expected a positive integer"
        )
    if version > FORMAT_VERSION:
        raise ValueError(
            f"the file has format version {version}, newer than the {FORMAT_VERSION} that this "
            "sepcore reads; upgrade sepcore"
        )


def _field(section: dict[str, Any], key: str, *types: type) -> Any:
    if key not in section:
        raise ValueError(f"the field {key!r} is missing")
    if type(section[key]) not in types:
        raise TypeError(f"{key} is {section[key]!r:.60}; expected {types[0].__name__}")
    return section[key]


def _leaves(values: Any) -> Iterator[Any]:
    pending = [values]
    while pending:
        for value in pending.pop():
            if type(value) is list:
                pending.append(value)
            else:
                yield value


def _numbers(values: list[Any] | None, name: str) -> Any:
    for value in _leaves(values or []):
        if type(value) not in (int, float):
            raise TypeError(f"{name} holds {value!r:.60}; expected numbers")
    return values


def _build(document: dict[str, Any]) -> Partition | Network | Mixture:
    kind = _field(document, "kind", str)
    if kind == "mixture" and document["version"] >= _VERSIONS[kind]:
        return _build_mixture(_field(document, "mixture", dict))
    if kind != ("network" if "network" in document else "partition"):
        raise ValueError(
            f"kind is {kind!r:.60}; expected 'network' with a network field, 'partition' without, "
            "or from version 2 on 'mixture'"
        )
    section = _field(document, "partition", dict)
    boundaries = [
        [_INFINITIES.get(b, b) if type(b) is str else b for b in axis] if type(axis) is list else axis
        for axis in _field(section, "boundaries", list)
    ]
    partition = Partition(
        _numbers(_field(section, "projections", list), "projections"),
        _numbers(boundaries, "boundaries"),
        _labels(section, "labels"),
        _numbers(_field(section, "margin", list), "margin"),
        classes=_labels(section, "classes"),
        class_costs=_numbers(_optional_field(section, "class_costs"), "class_costs"),
        **_features(section),
    )
    if kind == "partition":
        return partition
    network = _field(document, "network", dict)
    return assemble(
        partition,
        _field(network, "epsilon", float, int),
        _numbers(_field(network, "codes", list, type(None)), "codes"),
        _field(network, "axis_scales", list),
        _field(network, "scale", float, int),
    )


def _build_mixture(section: dict[str, Any]) -> Mixture:
    return Mixture(
        _numbers(_field(section, "means", list), "means"),
        _numbers(_field(section, "covariances", list), "covariances"),
        _labels(section, "labels"),
        _numbers(_field(section, "weights", list), "weights"),
        projections=_numbers(_field(section, "projections", list, type(None)), "projections"),
        **_features(section),
    )


def _features(section: dict[str, Any]) -> dict[str, Any]:
    return {
        "feature_names": _field(section, "feature_names", list, type(None)),
        "feature_range": _numbers(_optional_field(section, "feature_range"), "feature_range"),
        "units": _optional_field(section, "units"),
    }


def _optional_field(section: dict[str, Any], key: str) -> Any:
    return _field(section, key, list, type(None)) if key in section else None


def _labels(model: dict[str, Any], name: str) -> NDArray[Any]:
    section = _field(model, name, dict)
    dtype_name = _field(section, "dtype", str)
    if not _LABEL_DTYPE.fullmatch(dtype_name):
        raise ValueError(f"{name} has the unknown dtype {dtype_name!r:.60}")
    dtype = np.dtype(dtype_name)
    values = np.array(_field(section, "values", list), dtype=object)
    check_limit(values.size * dtype.itemsize, MAX_LABEL_BYTES, f"bytes of {name}")
    check_limit(values.ndim, MAX_PROJECTIONS, f"dimensions of {name}")
    flat = values.ravel().tolist()
    if set(map(type, flat)) <= _LABEL_TYPES[dtype.kind]:
        if dtype.kind == "S":
            flat = [value.encode("latin-1") for value in flat]
        with np.errstate(all="ignore"):
            labels = (
                np.array(flat).astype(dtype)
                if dtype.kind in "if"
                else np.array(flat, dtype=object).astype(dtype)
            )
        if labels.tolist() == flat:
            return labels.reshape(values.shape)
    raise ValueError(f"{name} is ragged, or holds a value that does not fit its dtype, {dtype_name}")
