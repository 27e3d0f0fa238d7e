"""A scikit-learn classifier that fits a partition and builds its network."""

from __future__ import annotations

from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from sepcore._base.checks import FloatArray, check_unmasked, computed
from sepcore._base.extras import require
from sepcore._fit.common.classes import as_costs
from sepcore._fit.common.weights import units_of
from sepcore._fit.labelled.api import fit
from sepcore._fit.labelled.probabilities import cell_probabilities
from sepcore._model.base import rows_for
from sepcore._model.network import build_network
from sepcore._model.partition import cell_classes
from sepcore._runner.rows import as_rows, column_names

require("sklearn", "sklearn")

from sklearn.base import BaseEstimator, ClassifierMixin  # noqa: E402
from sklearn.utils import check_array, check_random_state  # noqa: E402
from sklearn.utils.multiclass import check_classification_targets  # noqa: E402
from sklearn.utils.validation import check_is_fitted, validate_data  # noqa: E402

__all__ = ["SeparableClassifier"]


class SeparableClassifier(ClassifierMixin, BaseEstimator):
    """Classify by the cells of a partition that `sepcore.fit` finds.

    Parameters
    ----------
    class_weight, projections, max_projections, max_cells
        As for `sepcore.fit`.
    epsilon, scale
        As for `sepcore.build_network`. They shape `network_` alone, and no prediction.
    random_state : int, RandomState or None
        The seed of the search.

    Attributes
    ----------
    partition_ : Partition
        What `predict` uses.
    network_ : Network
        The sigmoid network of that partition, with one-hot codes.
    separable_ : bool
        True only if every training row is in the support, with its own label.
    classes_ : ndarray of shape (c,)
    n_features_in_ : int
    feature_names_in_ : ndarray of shape (d,)
        Only if X had column names.

    Examples
    --------
    >>> from sepcore import make_separable
    >>> X, y, _ = make_separable(1000, shape=6, n_features=4, n_classes=2, seed=0)
    >>> model = SeparableClassifier().fit(X, y)
    >>> model.partition_.shape, model.score(X, y)
    ((6,), 1.0)
    """

    # For classifiers that were pickled before they had this parameter.
    class_weight: Any = None

    def __init__(
        self,
        *,
        class_weight: Any = None,
        projections: ArrayLike | None = None,
        max_projections: int = 4,
        max_cells: int = 4096,
        epsilon: float | None = None,
        scale: Any = "paper",
        random_state: int | np.random.RandomState | None = 0,
    ) -> None:
        self.class_weight = class_weight
        self.projections = projections
        self.max_projections = max_projections
        self.max_cells = max_cells
        self.epsilon = epsilon
        self.scale = scale
        self.random_state = random_state

    def fit(self, X: Any, y: ArrayLike, sample_weight: ArrayLike | None = None) -> SeparableClassifier:
        """Find the partition and build its network. A weight of 2 acts as a repeated row."""
        check_unmasked(y, "y")
        y = validate_data(self, y=y)
        check_classification_targets(y)
        X = computed(X)
        values = self._values(X, reset=True)
        # A table whose columns are only numbered has no names for scikit-learn, and so none here.
        numbered = hasattr(X, "iloc") and not hasattr(self, "feature_names_in_")
        seed = self.random_state
        if not isinstance(seed, (int, np.integer)):
            seed = check_random_state(seed).randint(2**31 - 1)
        result = fit(
            values if numbered or column_names(X) is None else X,
            y,
            class_weight=self.class_weight,
            projections=self.projections,
            max_projections=self.max_projections,
            max_cells=self.max_cells,
            sample_weight=sample_weight,
            seed=int(seed),
        )
        self.partition_ = found = result.partition
        self.network_ = build_network(self.partition_, self.epsilon, scale=self.scale)
        self.separable_ = result.separable
        self.classes_ = found.classes.copy()
        counts = result.counts / _one_row(sample_weight)
        costs = as_costs(self.class_weight, found.classes, counts.reshape(-1, len(found.classes)).sum(axis=0))
        self._probabilities = cell_probabilities(counts, cell_classes(found), costs)
        return self

    def predict(self, X: Any) -> NDArray[Any]:
        """The label of each row's cell."""
        rows = self._rows(X)
        return self.partition_.predict(rows)

    def predict_proba(self, X: Any) -> FloatArray:
        """The smoothed class shares of each row's cell, shape (N, c). The largest is the cell's label."""
        rows = self._rows(X)
        return self._probabilities[self.partition_.assign(rows)]

    def _rows(self, X: Any) -> NDArray[Any]:
        check_is_fitted(self, "partition_")
        return self._values(computed(X), reset=False)

    def _values(self, X: Any, reset: bool) -> NDArray[Any]:
        """X, read as everywhere in sepcore. What scikit-learn refuses too is refused in its words."""
        if getattr(X, "ndim", None) == 1 or (isinstance(X, (list, tuple)) and np.ndim(X[:1]) == 1):
            raise ValueError("X has one dimension; expected (N, d). Reshape your data with X.reshape(-1, 1)")
        validate_data(self, X, skip_check_array=True, reset=reset)
        try:
            rows = as_rows(X) if reset else rows_for(self.partition_, X)
            values = rows.read(0, rows.shape[0])
        except TypeError:
            check_array(X, dtype=np.float64, estimator=self)
            raise
        return check_array(values, input_name="X", estimator=self)


def _one_row(sample_weight: ArrayLike | None) -> float:
    """The weight that stands for one row, whatever its class."""
    if sample_weight is None:
        return 1.0
    weights = np.asarray(sample_weight, float)
    return float(units_of(weights, np.zeros(len(weights), np.intp), 1)[0])
