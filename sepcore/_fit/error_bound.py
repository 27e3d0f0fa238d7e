"""What held-out rows prove about a model's error on new ones."""

from __future__ import annotations

from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import betaincinv

from sepcore._base.checks import positive_number
from sepcore._base.labels import check_comparable
from sepcore._base.one_each import check_same_order, one_label_each
from sepcore._model.base import Model, as_model


def error_bound(model: Model, X_test: Any, y_test: ArrayLike, confidence: float = 0.95) -> float:
    """Bound the true error rate from above, by the one-sided Clopper-Pearson interval.

    The bound holds with probability `confidence` if the rows are independent draws that played no part in
    making or choosing the model.

    Parameters
    ----------
    model : Partition, Network or Mixture
        The bound is for its own `predict`. Within the margins a network can err more than its partition.
    X_test : array_like of shape (N, d)
    y_test : array_like of shape (N,)
        A label that the model does not know counts as an error.
    confidence : float
        Between 0 and 1.

    Returns
    -------
    float

    Examples
    --------
    No error in 1,000 rows proves a rate under 0.3%:

    >>> import sepcore
    >>> X, y, p = sepcore.make_separable(1000, seed=0)
    >>> round(sepcore.error_bound(p, X, y), 5)
    0.00299
    """
    model = as_model(model)
    if positive_number(confidence, "confidence") >= 1:
        raise ValueError(f"confidence is {confidence}; expected a number between 0 and 1, such as 0.95")
    check_same_order(X_test, y_test=y_test)
    predicted = model.predict(X_test)
    if not predicted.size:
        return 1.0
    if predicted.ndim > 1:
        if np.shape(y_test) != predicted.shape:
            raise ValueError(f"y_test has shape {np.shape(y_test)}; expected {predicted.shape}, one per row")
        predicted, y_test = predicted.ravel(), np.ravel(y_test)
    labels = one_label_each(y_test, "y_test", len(predicted), "row of X_test")
    check_comparable(labels, "y_test", model.classes)
    return clopper_pearson(int(np.count_nonzero(predicted != labels)), len(labels), confidence)


def clopper_pearson(errors: int, n_rows: int, confidence: float) -> float:
    return 1.0 if errors == n_rows else float(betaincinv(errors + 1, n_rows - errors, confidence))
