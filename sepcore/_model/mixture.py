"""A labelled Gaussian mixture, as a model that gives soft decisions."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any, Literal

import numpy as np
from numpy.typing import ArrayLike, NDArray

from sepcore._base.checks import FloatArray, frozen
from sepcore._base.labels import number_classes, short_list
from sepcore._base.limits import MAX_MIXTURE_DIMENSIONS, check_limit
from sepcore._base.once import cached_property
from sepcore._base.pickles import public
from sepcore._kernels.mode import in_default_mode
from sepcore._model.base import Decision, Model, Outputs, rows_for
from sepcore._model.components import Components, as_bits, as_components, shortest_form
from sepcore._model.features import REMEMBERED, as_features
from sepcore._model.geometry import as_projections
from sepcore._model.soft.gaussians import as_gaussians
from sepcore._model.soft.methods import Methods, preparing
from sepcore._runner.run import NanPolicy, PythonKernel, run


@public()
class Mixture(Model):
    """Labelled Gaussians: a model of the noise, which gives probabilities and log-likelihood ratios.

    `predict` gives the most probable label. Of classes whose probabilities differ by less than 1e-9, any may
    be chosen.

    A mixture is immutable, picklable and comparable with ``==``. `calibrate` fits one to data.

    Parameters
    ----------
    means : array_like of shape (q, r)
        Also shape (q,) if r = 1, or complex of shape (q,) if r = 2.
    covariances : array_like of shape (q, r, r), or float
        Positive semi-definite; shape (q,) will do if r = 1. One number is the variance of each real
        coordinate, and so half of a complex noise power.
    labels : array_like of shape (q,), optional
        The label of each component, by default 0, 1, ... Labels may repeat.
    weights : array_like of shape (q,), optional
        Scaled to add up to 1. Equal by default.
    projections : array_like of shape (d,) or (r, d), optional
        If given, the mixture describes ``X @ projections.T`` rather than X. They may be dependent.
    feature_names : sequence of d str, optional
        If given, the columns of a table are matched by name.
    feature_range : array_like of shape (d, 2), optional
        Each feature's least and greatest training value. Exports prove their precision for twice this range.
    units : sequence of d str or None, optional
        Input that states other units is refused.

    Attributes
    ----------
    means : ndarray of shape (q, r)
    covariances : ndarray of shape (q, r, r)
    labels, weights : ndarray of shape (q,)
    projections : ndarray of shape (r, d), or None
    feature_names : tuple of d str, or None
    feature_range : ndarray of shape (d, 2), or None
    units : tuple of d str or None, or None
    classes : ndarray of shape (c,)
        The distinct labels, sorted.

    Examples
    --------
    >>> m = Mixture([-1, 1], 0.5, ["low", "high"])
    >>> m.classes.tolist(), m.predict_proba([0.25]).round(3).tolist()
    (['high', 'low'], [[0.731, 0.269]])
    """

    means: FloatArray
    covariances: FloatArray
    labels: NDArray[Any]
    weights: FloatArray
    projections: FloatArray | None
    classes: NDArray[Any]
    # The position in `classes` of each component's label.
    _positions: NDArray[np.int32]

    @in_default_mode
    def __init__(
        self,
        means: ArrayLike,
        covariances: ArrayLike,
        labels: ArrayLike | None = None,
        weights: ArrayLike | None = None,
        *,
        projections: ArrayLike | None = None,
        feature_names: Iterable[str] | None = None,
        feature_range: ArrayLike | None = None,
        units: Iterable[str | None] | None = None,
    ) -> None:
        given = as_components(means, covariances, labels, weights)
        width = given.means.shape[1]
        check_limit(width, MAX_MIXTURE_DIMENSIONS, "dimensions of a mixture (it may have projections)")
        if projections is not None:
            projections = as_projections(projections)
            if len(projections) != width:
                raise ValueError(
                    f"projections has shape {projections.shape}; expected ({width}, d), "
                    "one row for each coordinate of the means"
                )
        n_features = width if projections is None else projections.shape[1]
        classes, positions = number_classes(given.labels)
        self._set(
            means=frozen(given.means),
            covariances=given.covariances,
            labels=frozen(given.labels.copy()),
            weights=frozen(given.weights),
            projections=projections,
            classes=frozen(classes),
            _positions=positions,
            **as_features(n_features, feature_names, feature_range, units),
        )

    def predict_proba(
        self,
        X: Any,
        *,
        workers: int | None = None,
        out: NDArray[Any] | None = None,
        nan_policy: NanPolicy = "raise",
    ) -> NDArray[Any]:
        """Give the posterior probability of each class. The arguments are those of `Partition.assign`.

        Returns
        -------
        ndarray of shape (N, c)
            In the order of `classes`. For float32 or complex64 input it is float32, and within 1e-5 of the
            truth; otherwise float64, and within 1e-9. NaN for a row with NaN or infinity under
            ``nan_policy="propagate"``.

        Examples
        --------
        >>> Mixture([0, 2], 1, [0, 1], weights=[3, 1]).predict_proba([1.0]).round(9).tolist()
        [[0.75, 0.25]]
        """
        rows = rows_for(self, X)
        chain = self._methods.posteriors(rows.dtype)
        return run(
            PythonKernel(chain, rows.dtype, self.classes.shape, chain.work), rows, workers, out, nan_policy
        )

    def llr(
        self,
        X: Any,
        bits: ArrayLike,
        *,
        method: Literal["exact", "max-log"] = "exact",
        workers: int | None = None,
        out: NDArray[Any] | None = None,
        nan_policy: NanPolicy = "raise",
    ) -> NDArray[Any]:
        """Give each bit's log-likelihood ratio, ln P(bit = 0) − ln P(bit = 1). So positive means 0.

        The arguments are those of `Partition.assign`, and:

        Parameters
        ----------
        bits : array_like of shape (c, b)
            The 0s and 1s that each of `classes` stands for. No bit may be the same in all classes.
        method : {"exact", "max-log"}
            "max-log" keeps only the most probable component on each side.

        Returns
        -------
        ndarray of shape (N, b)
            For float32 or complex64 input it is float32, and within 1e-3 × (1 + its size) of the truth;
            otherwise float64, and within 1e-9 times that. It is finite for every finite row: a ratio beyond
            the type's range becomes the type's largest number. NaN for a row with NaN or infinity under
            ``nan_policy="propagate"``.

        Examples
        --------
        QPSK with a complex noise power of 1:

        >>> m = Mixture([1 + 1j, 1 - 1j, -1 + 1j, -1 - 1j], 1 / 2, [0, 1, 2, 3])
        >>> m.llr([0.5 - 2j], bits=[[0, 0], [0, 1], [1, 0], [1, 1]]).round(6).tolist()
        [[2.0, -8.0]]
        """
        if not isinstance(method, str) or method not in ("exact", "max-log"):
            raise ValueError(f"method is {method!r:.60}; expected 'exact' or 'max-log'")
        rows, ones = rows_for(self, X), as_bits(bits, len(self.classes))
        chain = self._methods.log_ratios(ones.tobytes(), method == "max-log", rows.dtype)
        return run(
            PythonKernel(chain, rows.dtype, ones.shape[1:], chain.work), rows, workers, out, nan_policy
        )

    def _decision(self, dtype: np.dtype[Any]) -> Decision:
        chain = self._methods.most_probable

        def kernel(dtype: np.dtype[Any], fill: bytes, values: NDArray[Any] | None) -> PythonKernel:
            return PythonKernel(lambda X, out: chain(X, out, values, fill), dtype, (), chain.work)

        return Decision(kernel, self.classes, None)

    def _outputs(self) -> Outputs:
        return Outputs("probability", "probabilities", self.classes, len(self.classes), self.predict_proba)

    @cached_property
    def _methods(self) -> Methods:
        given = Components(self.means, self.covariances, self.labels, self.weights)
        with preparing():
            return Methods(as_gaussians(given, self.projections, self._positions, len(self.classes)))

    def _arguments(self) -> dict[str, Any]:
        names = ("means", "covariances", "labels", "weights", "projections", *REMEMBERED)
        return {name: getattr(self, name) for name in names} | {
            "covariances": shortest_form(self.covariances)
        }

    def __repr__(self) -> str:
        sizes = f"n_components={len(self.means)}, n_features={self._n_features}"
        return f"Mixture({sizes}, classes={short_list(self.classes)})"
