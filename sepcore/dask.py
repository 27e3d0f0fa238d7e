"""Lazy prediction over Dask arrays and data frames. Needs the `dask` extra."""

from __future__ import annotations

import functools
import hashlib
import pickle
import sys
from typing import Any, Literal

import numpy as np

from sepcore._base.extras import require
from sepcore._base.text import label_text
from sepcore._model.base import NO_FILL, Model, classifier_of, feature_count
from sepcore._model.network import Network
from sepcore._model.partition import Partition
from sepcore._runner.run import NanPolicy

_array = require("dask.array", "dask")
_dask = require("dask", "dask")

__all__ = ["count", "evaluate", "predict"]


def predict(model: Model, X: Any, *, nan_policy: NanPolicy = "raise", fill_value: Any = NO_FILL) -> Any:
    """The label of each row, lazily. A Network classifies with its partition.

    The model enters the graph once, however many chunks there are, and each task uses one thread.

    Parameters
    ----------
    model : Partition, Network or Mixture
    X : dask.array.Array, dask.dataframe.DataFrame or dask.dataframe.Series
        Rows, in any shape that `Partition.predict` takes. Columns are matched by name if the model has names.
    nan_policy, fill_value
        As for `Partition.predict`.

    Returns
    -------
    dask.array.Array in the leading shape of `X`, or a dask.dataframe.Series named "label" with its index

    Examples
    --------
    >>> import dask.array as da
    >>> p = Partition([1.0], [0, 1, 2], ["A", "B"], margin=0.1)
    >>> predict(p, da.from_array([0.5, 1.5, 0.2], chunks=2)).compute().tolist()
    ['A', 'B', 'A']
    """
    options = {} if fill_value is NO_FILL else {"fill_value": fill_value}
    return _apply(_Labels(classifier_of(model), {"nan_policy": nan_policy, **options}), X)


def evaluate(net: Network, X: Any, *, nan_policy: NanPolicy = "raise") -> Any:
    """The network's outputs for each row, lazily.

    Parameters
    ----------
    net : Network
    X, nan_policy
        As for `predict`.

    Returns
    -------
    dask.array.Array of shape (..., m), or a dask.dataframe.DataFrame with the index of `X`
        The data frame's columns are the classes for one-hot codes, and 0 to m - 1 otherwise. Its
        ``to_parquet`` writes them as text.

    Examples
    --------
    >>> import dask.array as da
    >>> import sepcore
    >>> net = sepcore.build_network(Partition([1.0], [0, 1, 2], ["A", "B"], margin=0.1), epsilon=0.01)
    >>> evaluate(net, da.from_array([0.5, 1.5], chunks=1)).compute().round().tolist()
    [[1.0, 0.0], [0.0, 1.0]]
    """
    if not isinstance(net, Network):
        raise TypeError(
            f"net is a {type(net).__name__}; expected a Network, such as build_network(partition)"
        )
    return _apply(_Outputs(net, {"nan_policy": nan_policy}), X)


def count(
    model: Model,
    X: Any,
    *,
    by: Literal["cell", "class"] | None = None,
    nan_policy: NanPolicy = "raise",
) -> Any:
    """The rows in each cell, or of each class, lazily. A Network counts with its partition.

    Parameters
    ----------
    model, X
        As for `predict`.
    by, nan_policy
        As for `Partition.count`. A Mixture has no cells, and counts by class.

    Returns
    -------
    dask.array.Array of int64, in the partition's shape or of shape (c,)

    Examples
    --------
    >>> import dask.array as da
    >>> p = Partition([1.0], [0, 1, 2], ["A", "B"], margin=0.1)
    >>> count(p, da.from_array([0.5, 1.5, 0.2], chunks=2)).compute().tolist()
    [2, 1]
    """
    model = classifier_of(model)
    options: dict[str, Any] = {"nan_policy": nan_policy}
    if isinstance(model, Partition):
        options["by"] = by or "cell"
    elif by not in (None, "class"):
        raise ValueError(f"by is {by!r:.60}; a {type(model).__name__} has no cells, so expected 'class'")
    shape = model.count(np.empty((0, feature_count(model))), **options).shape
    counts = _apply(_Counts(model, options), X)
    return counts.sum(axis=tuple(range(counts.ndim - 1))).reshape(shape)


class _RowFunction:
    """A model's answers for one chunk."""

    def __init__(self, model: Model, options: dict[str, Any]) -> None:
        self.model, self._options = model, options

    def chunks_for(self, row_chunks: tuple[int, ...]) -> tuple[int, ...]:
        return row_chunks

    def _answers(self, rows: Any, **options: Any) -> np.ndarray:
        raise NotImplementedError

    def on_array(self, rows: Any, chunk: int | None = None) -> np.ndarray:
        try:
            # Dask already runs one task to a core.
            return self._answers(rows, workers=1, **self._options)
        except ValueError as error:
            if chunk is None:
                raise
            raise ValueError(f"in chunk {chunk}, {error}") from None

    def on_frame(self, rows: Any, chunk: int | None = None) -> Any:
        return self.on_array(rows, chunk)


class _Labels(_RowFunction):
    def _answers(self, rows: Any, **options: Any) -> np.ndarray:
        return self.model.predict(rows, **options)

    def on_frame(self, rows: Any, chunk: int | None = None) -> Any:
        import pandas as pd

        result = self.on_array(rows, chunk)
        # Left to infer it, pandas would give an empty chunk of text another type than a full one.
        dtype = {"U": "string", "O": "string", "S": object}.get(result.dtype.kind)
        if result.dtype.hasobject and not isinstance(self._options.get("fill_value", ""), str | None):
            dtype = object
        return pd.Series(result, rows.index, dtype, name="label")


class _Outputs(_RowFunction):
    model: Network

    def _answers(self, rows: Any, **options: Any) -> np.ndarray:
        return self.model(rows, **options)

    def on_frame(self, rows: Any, chunk: int | None = None) -> Any:
        import pandas as pd

        columns = self.model.classes if self.model.codes is None else None
        return pd.DataFrame(self.on_array(rows, chunk), rows.index, columns, copy=False)


class _Counts(_RowFunction):
    """The flat counts of each chunk, under leading axes of length 1."""

    def chunks_for(self, row_chunks: tuple[int, ...]) -> tuple[int, ...]:
        return (1,) * len(row_chunks)

    def _answers(self, rows: Any, **options: Any) -> np.ndarray:
        return self.model.count(rows, **options).reshape(*(1,) * max(rows.ndim - 1, 1), -1)


def _apply(function: _RowFunction, X: Any) -> Any:
    """Each branch starts with a trial run, which gives the result's type and finds a wrong X at once."""
    name = f"sepcore-model-{hashlib.sha256(pickle.dumps(function)).hexdigest()[:32]}"
    shared = _dask.delayed(function, name=name, traverse=False)
    if isinstance(X, _array.Array):
        return _map_array(function, shared, X)
    frames = sys.modules.get("dask.dataframe")
    if frames is None or not isinstance(X, (frames.DataFrame, frames.Series)):
        raise TypeError(f"X is a {type(X).__name__}; expected a Dask array, data frame or series")
    empty = function.on_frame(X._meta)
    if function.model.feature_names is not None and X.ndim == 2:
        # Selecting here lets Dask read no other columns from the files.
        # A complex column supplies two features, which are named after it.
        names = function.model.feature_names
        wanted = {*names, *(name.removesuffix(".real") for name in names)}
        X = X[[column for column in X.columns if str(column) in wanted]]
    result = X.map_partitions(_on_partition, shared, meta=empty, enforce_metadata=False)
    if isinstance(result, frames.DataFrame):
        result.to_parquet = functools.partial(_to_parquet, result)
    return result


def _to_parquet(frame: Any, *arguments: Any, **options: Any) -> Any:
    """Dask writes only columns that are named by text, while programs select ours by class."""
    names = {column: label_text(column) for column in frame.columns}
    return frame.rename(columns=names).to_parquet(*arguments, **options)


def _map_array(function: _RowFunction, shared: Any, X: Any) -> Any:
    if not X.ndim or (X.ndim > 1 and np.isnan(X.shape[-1])):
        raise ValueError(f"X has shape {X.shape}; expected (N,) or (..., d), with d known")
    leading = tuple(range(max(X.ndim - 1, 1)))
    # One row, because an empty array of one dimension would pass for any width.
    sample = function.on_array(np.zeros((1,) * len(leading) + X.shape[len(leading) :], X.dtype))
    if X.ndim > 1 and X.numblocks[-1] > 1:
        X = X.rechunk({X.ndim - 1: -1})
    new_axes = {X.ndim: sample.shape[-1]} if sample.ndim > len(leading) else {}
    return _array.blockwise(
        _on_chunk,
        (*leading, *new_axes),
        *(X, tuple(range(X.ndim))),
        *(shared, None),
        *(_array.arange(X.numblocks[0], chunks=1), (0,)),
        new_axes=new_axes,
        adjust_chunks={axis: function.chunks_for(X.chunks[axis]) for axis in leading},
        align_arrays=False,
        concatenate=True,
        meta=sample[:0],
    )


def _on_chunk(rows: np.ndarray, function: _RowFunction, chunk: np.ndarray) -> np.ndarray:
    return function.on_array(rows, int(chunk[0]))


def _on_partition(rows: Any, function: _RowFunction, partition_info: Any = None) -> Any:
    return function.on_frame(rows, partition_info and partition_info["number"])
