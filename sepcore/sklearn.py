"""A scikit-learn classifier that fits a partition and builds its network."""

from __future__ import annotations

from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from sepcore._base.checks import FloatArray
from sepcore._base.extras import require
from sepcore._fit import fit
from sepcore._fit.probabilities import cell_probabilities
from sepcore._model.network import build_network
from sepcore._model.partition import cell_classes, replaced

require("sklearn", "sklearn")

from sklearn.base import BaseEstimator, ClassifierMixin  # noqa: E402
from sklearn.utils import check_random_state  # noqa: E402
from sklearn.utils.multiclass import check_classification_targets  # noqa: E402
from sklearn.utils.validation import check_is_fitted, validate_data  # noqa: E402

__all__ = ["SeparableClassifier"]

_FLOATS = (np.float64, np.float32)


class SeparableClassifier(ClassifierMixin, BaseEstimator):
    """Classify by the cells of a partition that `sepcore.fit` finds.

    Parameters
    ----------
    projections, max_projections, max_cells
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

    def __init__(
        self,
        *,
        projections: ArrayLike | None = None,
        max_projections: int = 4,
        max_cells: int = 4096,
        epsilon: float | None = None,
        scale: Any = "paper",
        random_state: int | np.random.RandomState | None = 0,
    ) -> None:
        self.projections = projections
        self.max_projections = max_projections
        self.max_cells = max_cells
        self.epsilon = epsilon
        self.scale = scale
        self.random_state = random_state

    def fit(self, X: Any, y: ArrayLike, sample_weight: ArrayLike | None = None) -> SeparableClassifier:
        """Find the partition and build its network. A weight of 2 acts as a repeated row."""
        X, y = validate_data(self, X, y, dtype=_FLOATS)
        check_classification_targets(y)
        seed = self.random_state
        if not isinstance(seed, (int, np.integer)):
            seed = check_random_state(seed).randint(2**31 - 1)
        result = fit(
            X,
            y,
            projections=self.projections,
            max_projections=self.max_projections,
            max_cells=self.max_cells,
            sample_weight=sample_weight,
            seed=int(seed),
        )
        found = result.partition
        self.partition_ = replaced(found, feature_names=getattr(self, "feature_names_in_", None))
        self.network_ = build_network(self.partition_, self.epsilon, scale=self.scale)
        self.separable_ = result.separable
        self.classes_ = found.classes.copy()
        self._probabilities = cell_probabilities(result.counts, cell_classes(found))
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
        return validate_data(self, X, dtype=_FLOATS, reset=False)
