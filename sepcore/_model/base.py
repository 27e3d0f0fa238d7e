"""What every model has: features, classes and the class of each row.

Files, Dask, plots and the command line reach a model through the functions at the end, which add no public
name to it. A new kind of model supplies `_arguments` and `_decision`.
"""

from __future__ import annotations

import warnings
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, NoReturn, TypeVar

import numpy as np
from numpy.typing import ArrayLike, NDArray

from sepcore._base.checks import FloatArray
from sepcore._base.labels import as_fill_value, family
from sepcore._base.limits import MAX_CONFUSION_CLASSES, check_limit
from sepcore._base.once import cached_property
from sepcore._base.one_each import check_same_order
from sepcore._base.units import Units, check_units
from sepcore._kernels.kernel import Kernel
from sepcore._model.counting import TrueLabels
from sepcore._runner.rows import Rows, as_rows
from sepcore._runner.run import NanPolicy, PythonKernel, RowKernel, run, run_counts

M = TypeVar("M", bound="Model")
INT32, INT64 = np.dtype(np.int32), np.dtype(np.int64)
NO_POSITION = np.int32(-1).tobytes()


class _Required:
    def __repr__(self) -> str:
        return "<required with 'propagate'>"


NO_FILL: Any = _Required()


class Decision(NamedTuple):
    """A model picks a place in `labels` for each row. `positions` has their places in the classes.

    ``kernel(dtype, fill, values)`` writes the picked one of any such values, or with None the place itself.
    """

    kernel: Callable[[np.dtype[Any], bytes, NDArray[Any] | None], RowKernel]
    labels: NDArray[Any]
    positions: NDArray[np.int32] | None

    @classmethod
    def of_jobs(
        cls, make_job: Callable[[Any], object], work: int, labels: NDArray[Any], positions: Any = None
    ) -> Decision:
        def kernel(dtype: np.dtype[Any], fill: bytes, values: NDArray[Any] | None) -> Kernel:
            return Kernel(make_job, dtype, (), work + dtype.itemsize // 8, fill, values)

        return cls(kernel, labels, positions)

    def classes(self) -> RowKernel:
        return self.kernel(INT32, NO_POSITION, self.positions)

    def labelling(self, fill_value: Any = NO_FILL) -> RowKernel:
        labels = self.labels
        fill = labels[:1] if fill_value is NO_FILL else as_fill_value(fill_value, labels)
        if not labels.dtype.hasobject:
            return self.kernel(labels.dtype, fill.tobytes(), labels)
        picking = self.kernel(INT32, NO_POSITION, None)

        def take_objects(X: Any, out: NDArray[Any]) -> int:
            picks = np.empty(len(X), np.int32)
            bad_row = picking(X, picks)
            labels.take(picks, out=out, mode="clip")
            if bad_row >= 0:
                out[picks < 0] = fill
            return bad_row

        return PythonKernel(take_objects, labels.dtype, (), picking.row_work + 1)


class Outputs(NamedTuple):
    """The numbers that a model gives beside a label: what they are called, and what each stands for."""

    singular: str
    plural: str
    # None if the outputs do not stand for classes.
    classes: NDArray[Any] | None
    width: int
    evaluate: Callable[..., NDArray[Any]]


class Model:
    """Immutable, so that compiled tables and proofs stay valid."""

    classes: NDArray[Any]
    feature_names: tuple[str, ...] | None
    feature_range: FloatArray | None
    units: Units | None
    _n_features: int

    def _arguments(self) -> dict[str, Any]:
        """The arguments of `_restore` that give this model, to the bit."""
        raise NotImplementedError

    def _restore(self, **arguments: Any) -> None:
        self.__init__(**arguments)  # type: ignore[misc]

    def _decision(self, dtype: np.dtype[Any]) -> Decision:
        """For rows that read as float32, or as float64."""
        raise NotImplementedError

    def _classifier(self) -> Model:
        """The model that labels files and Dask collections for this one."""
        return self

    def _outputs(self) -> Outputs | None:
        return None

    def predict(
        self,
        X: Any,
        *,
        workers: int | None = None,
        out: NDArray[Any] | None = None,
        nan_policy: NanPolicy = "raise",
        fill_value: Any = NO_FILL,
    ) -> NDArray[Any]:
        """Give each row its label. The arguments are those of `Partition.assign`, and:

        Parameters
        ----------
        fill_value : label
            What a row with NaN or infinity gets. Required with ``nan_policy="propagate"``, and must fit the
            dtype of the labels.

        Returns
        -------
        ndarray of shape (N,), in the dtype of the labels

        Examples
        --------
        >>> from sepcore import Partition
        >>> p = Partition([1.0], [0, 1, 2], ["A", "B"], margin=0.1)
        >>> p.predict([0.5, np.nan], nan_policy="propagate", fill_value="?").tolist()
        ['A', '?']
        """
        if fill_value is NO_FILL and nan_policy != "propagate":
            return self._run(Model._labelling, X, workers, out, nan_policy)
        if fill_value is NO_FILL:
            raise ValueError(
                "nan_policy='propagate' needs fill_value, the label for rows with NaN or infinity"
            )
        rows = rows_for(self, X)
        return run(self._decision(rows.dtype).labelling(fill_value), rows, workers, out, nan_policy)

    def count(
        self,
        X: Any,
        *,
        workers: int | None = None,
        out: NDArray[np.int64] | None = None,
        nan_policy: NanPolicy = "raise",
    ) -> NDArray[np.int64]:
        """Count the rows to which `predict` gives each class, with no memory for each row.

        The arguments are those of `Partition.assign`. `out` is overwritten, not added to.

        Returns
        -------
        ndarray of int64, shape (c,)
            A row with NaN or infinity is not counted under ``nan_policy="propagate"``.

        Examples
        --------
        >>> from sepcore import Mixture
        >>> Mixture([0, 2], 1, ["A", "B"]).count([0.2, 0.9, 1.1]).tolist()
        [2, 1]
        """
        return self._run(Model._class_counting, X, workers, out, nan_policy, run_counts)

    def confusion(
        self,
        X: Any,
        y: ArrayLike,
        *,
        workers: int | None = None,
        out: NDArray[np.int64] | None = None,
        nan_policy: NanPolicy = "raise",
    ) -> NDArray[np.int64]:
        """Count the rows by their true and their predicted class. Other arguments as for `count`.

        Parameters
        ----------
        y : array_like of shape (N,)
            The true labels. One that is not in `classes` is an error.

        Returns
        -------
        ndarray of int64, shape (c, c)
            Rows are true and columns predicted, both in the order of `classes`, as in scikit-learn.

        Examples
        --------
        >>> from sepcore import Partition
        >>> p = Partition([1.0], [0, 1, 2], ["A", "B"], margin=0.1)
        >>> p.confusion([0.5, 1.5, 1.2], ["A", "B", "A"]).tolist()
        [[1, 1], [0, 1]]
        """
        check_same_order(X, y=y)
        rows, c = rows_for(self, X), len(self.classes)
        check_limit(c, MAX_CONFUSION_CLASSES, "classes for a confusion matrix")
        truth, kernel = TrueLabels(y, self.classes, *rows.leading), self._counting(rows.dtype, (c, c))

        def starts(start: int, stop: int) -> NDArray[np.int32]:
            return truth.positions(start, stop, c)

        return run_counts(kernel, rows, workers, out, nan_policy, starts, truth.row_bytes)

    def _run(
        self: M,
        prepare: Callable[[M, np.dtype[Any]], RowKernel],
        X: Any,
        workers: int | None,
        out: Any,
        nan_policy: NanPolicy,
        runner: Callable[..., NDArray[Any]] = run,
    ) -> NDArray[Any]:
        """A row-wise call. One that is like the last takes about a microsecond before it reads a row."""
        kernel = self._last_kernels.get(prepare)
        result = None if kernel is None else kernel.repeat(X, workers, out, nan_policy)
        if result is not None:
            return result
        rows = rows_for(self, X)
        # So does a list, or anything else that has only now become an array.
        if kernel is not None and type(X) is not np.ndarray:
            result = kernel.repeat(rows.array, workers, out, nan_policy)
            if result is not None:
                return result
        kernel = self._last_kernels[prepare] = prepare(self, rows.dtype)
        return runner(kernel, rows, workers, out, nan_policy)

    @cached_property
    def _last_kernels(self) -> dict[object, RowKernel]:
        return {}

    def _labelling(self, dtype: np.dtype[Any]) -> RowKernel:
        return self._decision(dtype).labelling()

    def _class_counting(self, dtype: np.dtype[Any]) -> RowKernel:
        return self._counting(dtype, self.classes.shape)

    def _counting(self, dtype: np.dtype[Any], shape: tuple[int, ...]) -> RowKernel:
        """A kernel that adds each finite row to the flat count at its class plus its side input."""
        classify = self._decision(dtype).classes()

        def add(X: Any, counts: NDArray[np.int64], starts: NDArray[np.int32] | None = None) -> int:
            picks = np.empty(len(X), np.int32)
            bad_row = classify(X, picks)
            places = picks if starts is None else picks + starts
            np.add.at(counts.reshape(-1), places if bad_row < 0 else places[picks >= 0], 1)
            return bad_row

        return PythonKernel(add, INT64, shape, classify.row_work + 4)

    def _set(self, **attributes: object) -> None:
        self.__dict__.update(attributes)

    def __setattr__(self, name: str, value: object) -> NoReturn:
        raise AttributeError(
            f"a {type(self).__name__} is immutable; build a new one instead of setting {name}"
        )

    def __delattr__(self, name: str) -> NoReturn:
        raise AttributeError(f"a {type(self).__name__} is immutable; {name} cannot be deleted")

    def __getstate__(self) -> dict[str, Any]:
        return self._arguments()

    def __setstate__(self, state: dict[str, Any]) -> None:
        self._restore(**state)

    def __eq__(self, other: object) -> bool:
        if not isinstance(other, Model) or self._arguments().keys() != other._arguments().keys():
            return NotImplemented
        return family(self.classes) == family(other.classes) and _same(
            tuple(self._arguments().values()), tuple(other._arguments().values())
        )

    def __hash__(self) -> int:
        return hash((self._n_features, self.feature_names, *self.classes[:8].tolist()))


def _same(mine: Any, theirs: Any) -> bool:
    if isinstance(mine, tuple) and isinstance(theirs, tuple):
        return len(mine) == len(theirs) and all(map(_same, mine, theirs))
    return np.array_equal(mine, theirs) if np.ndarray in (type(mine), type(theirs)) else mine == theirs


def as_model(model: object, name: str = "model", kinds: Sequence[str] = ()) -> Model:
    """Refuse anything else as the argument `name`. `kinds` names the classes that the caller takes."""
    if isinstance(model, Model) and (not kinds or any(base.__name__ in kinds for base in type(model).mro())):
        return model
    hint = "; pass its .partition" if hasattr(model, "partition") else ""
    *others, last = kinds or ("Partition", "Network", "Mixture")
    expected = f"{', a '.join(others)} or a {last}" if others else last
    raise TypeError(f"{name} is a {type(model).__name__}; expected a {expected}{hint}")


def classifier_of(model: object, name: str = "model") -> Model:
    return as_model(model, name)._classifier()


def outputs_of(model: Model) -> Outputs | None:
    return model._outputs()


def feature_count(model: Model) -> int:
    return model._n_features


def rows_for(model: Model, X: Any) -> Rows:
    """X, checked against the model's features."""
    rows = as_rows(X, model._n_features, model.feature_names)
    if rows.units and not model.units:
        unit, advice = next(filter(None, rows.units)), "pass bare numbers, or give the model its units"
        warnings.warn(f"X has the unit {unit!r}, and the model states none to check; {advice}", stacklevel=3)
    elif rows.units:
        check_units(rows.units, model.units, model.feature_names)
    return rows


def class_positions_of(model: Model, X: Any, workers: int | None = None) -> NDArray[np.int32]:
    """The position in ``model.classes`` of each row's label; -1 for a row with NaN or infinity."""
    rows = rows_for(model, X)
    return run(model._decision(rows.dtype).classes(), rows, workers, None, "propagate")


def arguments_of(model: Model) -> dict[str, Any]:
    return model._arguments()


def restored(kind: type[M], **arguments: Any) -> M:
    model = kind.__new__(kind)
    model._restore(**arguments)
    return model


def replaced(model: M, **changes: Any) -> M:
    """A model like this one, but for the given arguments. It is checked like any other."""
    return restored(type(model), **model._arguments() | changes)
