"""A scikit-learn classifier that fits a partition and builds its network."""

from __future__ import annotations

from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from sepcore._base.checks import FloatArray, check_unmasked, computed
from sepcore._base.extras import require
from sepcore._base.one_each import check_same_order
from sepcore._fit.calibration.api import calibrated
from sepcore._fit.labelled.api import fit
from sepcore._fit.labelled.probabilities import distinct_rows, label_odds, with_costs, with_discriminants
from sepcore._model.base import class_positions_of, rows_for
from sepcore._model.mixture import Mixture
from sepcore._model.network import build_network
from sepcore._runner.rows import as_rows, column_names
from sepcore.export._skl2onnx import register_with_skl2onnx

require("sklearn", "sklearn")

from sklearn.base import BaseEstimator, ClassifierMixin  # noqa: E402
from sklearn.utils import check_array, check_random_state  # noqa: E402
from sklearn.utils.multiclass import check_classification_targets  # noqa: E402
from sklearn.utils.validation import check_is_fitted, validate_data  # noqa: E402

__all__ = ["SeparableClassifier"]

# The least by which a row's label leads the other classes, as a share of their probabilities. It shows in
# float32 too.
LEAD = 1e-4


class SeparableClassifier(ClassifierMixin, BaseEstimator):
    """Classify by the cells of a partition that `sepcore.fit` finds.

    Parameters
    ----------
    class_weight, points, projections, max_projections, max_cells
        As for `sepcore.fit`.
    epsilon, scale
        As for `sepcore.build_network`. They shape `network_` alone, and no prediction.
    random_state : int, RandomState or None
        The seed of the search.

    Attributes
    ----------
    partition_ : Partition
        What `predict` uses.
    mixture_ : Mixture
        What `predict_proba` uses.
    label_odds_ : float
        The factor by which it raises the odds of the partition's label: 1, unless the mixture is too unsure.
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

    # For classifiers that were pickled before they had these. Those have a table of probabilities.
    class_weight: Any = None
    points: Any = None
    mixture_: Mixture
    _probabilities: FloatArray

    def __init__(
        self,
        *,
        class_weight: Any = None,
        points: Any = None,
        projections: ArrayLike | None = None,
        max_projections: int | None = None,
        max_cells: int | None = None,
        epsilon: float | None = None,
        scale: Any = "paper",
        random_state: int | np.random.RandomState | None = 0,
    ) -> None:
        self.class_weight = class_weight
        self.points = points
        self.projections = projections
        self.max_projections = max_projections
        self.max_cells = max_cells
        self.epsilon = epsilon
        self.scale = scale
        self.random_state = random_state

    def fit(self, X: Any, y: ArrayLike, sample_weight: ArrayLike | None = None) -> SeparableClassifier:
        """Find the partition and build its network. A weight of 2 acts as a repeated row."""
        check_same_order(X, y=y, sample_weight=sample_weight)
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
        bare = numbered or (column_names(X) is None and not as_rows(X).units)
        result = fit(
            values if bare else X,
            y,
            class_weight=self.class_weight,
            points=self.points,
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
        rows = distinct_rows(values, np.asarray(y), sample_weight)
        if self.points is None and self.projections is None:
            found = with_discriminants(found, rows)
        mixture = calibrated(found, values, y, self.points, None, sample_weight, decides=False)
        self.label_odds_ = label_odds(self.partition_, mixture, rows, result.cross_validated_error)
        # A class whose rows have no weight is not there, unless it has a point.
        present = result.counts.reshape(-1, len(found.classes)).any(axis=0) | (self.points is not None)
        costs = np.where(present, 1.0 if found.class_costs is None else found.class_costs, 0.0)
        self.mixture_ = with_costs(mixture, costs)
        return self

    def predict(self, X: Any) -> NDArray[Any]:
        """The label of each row's cell."""
        rows = self._rows(X)
        return self.partition_.predict(rows)

    def predict_proba(self, X: Any) -> FloatArray:
        """The calibrated probabilities, shape (N, c). Where they differ from `predict`, they give way."""
        rows = self._rows(X)
        if not hasattr(self, "mixture_"):
            return self._probabilities[self.partition_.assign(rows)]
        probabilities = np.asarray(self.mixture_.predict_proba(rows))
        own = np.arange(len(rows)), class_positions_of(self.partition_, rows)
        labels, probabilities[own] = probabilities[own], 0
        rivals = probabilities.max(axis=1)
        # This grows with the label's own probability, so rows keep their order.
        probabilities[own] = self.label_odds_ * np.maximum(labels, rivals + LEAD * (rivals + labels))
        return probabilities / probabilities.sum(axis=1, keepdims=True)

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


register_with_skl2onnx(SeparableClassifier, LEAD)
