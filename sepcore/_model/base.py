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
from sepcore._base.labels import family
from sepcore._base.limits import MAX_CONFUSION_CLASSES, check_limit
from sepcore._base.units import Units, check_units
from sepcore._model.counting import TrueLabels
from sepcore._runner.rows import Rows, as_rows
from sepcore._runner.run import NO_FILL, LabelKernel, NanPolicy, run_counts, run_for_labels

M = TypeVar("M", bound="Model")


class Decision(NamedTuple):
    """A kernel that picks a place in `labels` for each row. `positions` has their places in the classes."""

    kernel: LabelKernel
    labels: NDArray[Any]
    positions: NDArray[np.int32] | None
    work: int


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

    def _decision(self, rows: Rows) -> Decision:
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
        rows = rows_for(self, X)
        kernel, labels, _, work = self._decision(rows)
        return run_for_labels(kernel, rows, labels, work, workers, out, nan_policy, fill_value)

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
        return self._count(rows_for(self, X), None, workers, out, nan_policy)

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
        rows = rows_for(self, X)
        check_limit(len(self.classes), MAX_CONFUSION_CLASSES, "classes for a confusion matrix")
        return self._count(rows, TrueLabels(y, self.classes, rows.shape[0]), workers, out, nan_policy)

    def _count(self, rows: Rows, truth: TrueLabels | None, *options: Any) -> NDArray[np.int64]:
        decision, c = self._decision(rows), len(self.classes)

        def kernel(block: NDArray[Any], counts: NDArray[np.int64], start: int) -> int:
            starts = None if truth is None else truth.positions(start, start + len(block)) * np.int32(c)
            return self._add_counts(decision, block, counts, starts)

        shape, row_bytes = ((c,), 0) if truth is None else ((c, c), truth.row_bytes)
        return run_counts(kernel, rows, shape, decision.work, row_bytes, *options)

    def _add_counts(
        self, decision: Decision, X: NDArray[Any], counts: NDArray[np.int64], starts: NDArray[np.int32] | None
    ) -> int:
        """Add each finite row to ``counts[starts[row] + its class]``. Return the first other row, or -1."""
        picks = np.empty(len(X), np.int32)
        bad_row = decision.kernel(X, picks, decision.positions, np.int32(-1).tobytes())
        places = picks if starts is None else picks + starts
        np.add.at(counts, places if bad_row < 0 else places[picks >= 0], 1)
        return bad_row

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
    kernel, labels, positions, work = model._decision(rows)
    positions = np.arange(len(labels), dtype=np.int32) if positions is None else positions
    return run_for_labels(kernel, rows, positions, work, workers, None, "propagate", -1)


def arguments_of(model: Model) -> dict[str, Any]:
    return model._arguments()


def restored(kind: type[M], **arguments: Any) -> M:
    model = kind.__new__(kind)
    model._restore(**arguments)
    return model


def replaced(model: M, **changes: Any) -> M:
    """A model like this one, but for the given arguments. It is checked like any other."""
    return restored(type(model), **model._arguments() | changes)
