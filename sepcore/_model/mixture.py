"""A labelled Gaussian mixture, as a model that gives soft decisions."""

from __future__ import annotations

from collections.abc import Iterable
from functools import lru_cache
from typing import Any, Literal

import numpy as np
from numpy.typing import ArrayLike, DTypeLike, NDArray

from sepcore._base.checks import FLOAT32, FLOAT64, FloatArray, frozen, is_float32
from sepcore._base.labels import number_classes, short_list
from sepcore._base.limits import MAX_MIXTURE_DIMENSIONS, check_limit
from sepcore._base.once import cached_property
from sepcore._base.pickles import public
from sepcore._kernels.kernel import Kernel
from sepcore._kernels.mode import DefaultMode, in_default_mode
from sepcore._kernels.soft import BadNoiseScale, Call, repeat
from sepcore._model.base import Decision, Model, Outputs, replaced, rows_for
from sepcore._model.components import Components, as_bits, as_components, shortest_form
from sepcore._model.features import REMEMBERED, as_features
from sepcore._model.geometry import as_projections
from sepcore._model.soft.chain import prepared
from sepcore._model.soft.gaussians import as_gaussians
from sepcore._model.soft.methods import CUTS_WORK, Methods
from sepcore._model.soft.options import (
    PROBABILITY_TYPES,
    RATIO_TYPES,
    as_result_type,
    as_scale,
    noise_error,
    noise_reader,
)
from sepcore._model.soft.proportions import likeliest_shares
from sepcore._model.soft.ratios import Ratios
from sepcore._runner.rows import as_rows
from sepcore._runner.run import NanPolicy, run

# The method, or None for probabilities; `dtype`, `scale`, and whether rows have noise scales.
Options = tuple[str | None, Any, float, bool]
# A receiver may switch between a few bit maps or types, and each has its own tables.
KEPT_KERNELS = 4
# `proportions` solves systems with a row and a column for each class.
MOST_SHARES = 4096
# It takes the likelihoods in blocks of this size, and keeps them between passes if there are only so many.
SHARES_BYTES, KEPT_BLOCKS = 2**20, 16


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
    # The latest soft calls.
    _calls: tuple[Call, ...] = ()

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
        own = frozen(given.labels.copy())
        # Rising whole numbers, such as a constellation's, are their own classes.
        if labels is None or (own.dtype.kind in "iu" and not np.count_nonzero(own[1:] <= own[:-1])):
            classes, positions = own, np.arange(len(own), dtype=np.int32)
        else:
            classes, positions = number_classes(own)
            classes = frozen(classes)
        self._set(
            means=frozen(given.means),
            covariances=given.covariances,
            labels=own,
            weights=frozen(given.weights),
            projections=projections,
            classes=classes,
            _positions=positions,
            **as_features(n_features, feature_names, feature_range, units),
        )

    def predict_proba(
        self,
        X: Any,
        *,
        noise_scale: ArrayLike | None = None,
        dtype: DTypeLike | None = None,
        workers: int | None = None,
        out: NDArray[Any] | None = None,
        nan_policy: NanPolicy = "raise",
    ) -> NDArray[Any]:
        """Give the posterior probability of each class. The arguments are those of `Partition.assign`, and:

        Parameters
        ----------
        noise_scale : array_like, optional
            Multiplies every covariance, row by row. It is positive, and broadcasts against X's leading shape.
            Where it is infinite, the row of X is not looked at, and the result is that of the weights alone.
        dtype : {"float32", "float64"}, optional
            By default float32 for float32 or complex64 input, and otherwise float64.

        Returns
        -------
        ndarray of shape (N, c)
            In the order of `classes`. It is within 1e-5 of the truth in float32, and 1e-9 in float64. NaN for
            a row with NaN or infinity under ``nan_policy="propagate"``.

        Examples
        --------
        >>> Mixture([0, 2], 1, weights=[3, 1]).predict_proba([1.0]).round(9).tolist()
        [[0.75, 0.25]]
        """
        options = None, dtype, 1, noise_scale is not None
        result = repeat(self._calls, options, X, None, noise_scale, workers, out, nan_policy)
        return (
            self._soft_values(options, X, None, noise_scale, workers, out, nan_policy)
            if result is None
            else result
        )

    def llr(
        self,
        X: Any,
        bits: ArrayLike,
        *,
        method: Literal["exact", "max-log"] = "exact",
        noise_scale: ArrayLike | None = None,
        dtype: DTypeLike | None = None,
        scale: float = 1.0,
        workers: int | None = None,
        out: NDArray[Any] | None = None,
        nan_policy: NanPolicy = "raise",
    ) -> NDArray[Any]:
        """Give each bit's log-likelihood ratio, ln P(bit = 0) − ln P(bit = 1). So positive means 0.

        The arguments are those of `predict_proba`, and:

        Parameters
        ----------
        bits : array_like of shape (c, b)
            The 0s and 1s that each of `classes` stands for. No bit may be the same in all classes.
        method : {"exact", "max-log"}
            "max-log" keeps only the most probable component on each side.
        dtype : {"float32", "float64", "int8"}, optional
            int8 is rounded to the nearest whole number and clipped to ±127.
        scale : float
            Multiplies the ratios, before any rounding. With -1, positive means 1.

        Returns
        -------
        ndarray of shape (N, b)
            A ratio is within 1e-3 × (1 + its size) of the truth in float32, and 1e-9 times that in float64.
            It is finite for every finite row: one beyond the type's range becomes the type's largest number.
            A row with NaN or infinity gets NaN under ``nan_policy="propagate"``, or 0 in int8.

        Examples
        --------
        QPSK with a complex noise power of 1, and then of 4 and on a null subcarrier:

        >>> m, bits = Mixture([1 + 1j, 1 - 1j, -1 + 1j, -1 - 1j], 1 / 2), [[0, 0], [0, 1], [1, 0], [1, 1]]
        >>> m.llr([0.5 - 2j], bits).round(6).tolist()
        [[2.0, -8.0]]
        >>> m.llr([0.5 - 2j, 0], bits, noise_scale=[4, np.inf], dtype="int8", scale=10).tolist()
        [[5, -20], [0, 0]]
        """
        if not isinstance(method, str) or method not in ("exact", "max-log"):
            raise ValueError(f"method is {method!r:.60}; expected 'exact' or 'max-log'")
        scale = scale if type(scale) in (float, int) else as_scale(scale)
        options = method, dtype, scale, noise_scale is not None
        result = repeat(self._calls, options, X, bits, noise_scale, workers, out, nan_policy)
        if result is not None:
            return result
        if not (type(bits) is np.ndarray and bits.dtype.kind in "biuf"):
            bits = as_bits(bits, len(self.classes))
        return self._soft_values(options, X, bits, noise_scale, workers, out, nan_policy)

    @in_default_mode
    def proportions(
        self, X: Any, *, workers: int | None = None, nan_policy: NanPolicy = "raise"
    ) -> FloatArray:
        """Estimate the classes' shares: those that make X likeliest. Overlap biases counts, but not these.

        The weights only say how each class is divided among its components. The other arguments are as for
        `count`.

        Returns
        -------
        ndarray of shape (c,)
            In the order of `classes`. They add up to 1.

        Examples
        --------
        >>> m = Mixture([0, 2], 1, ["ground", "excited"])
        >>> X = np.random.default_rng(0).normal(np.repeat([0, 2], [90_000, 10_000]))
        >>> (m.count(X) / len(X)).round(2).tolist(), m.proportions(X).round(2).tolist()
        ([0.23, 0.77], [0.1, 0.9])
        """
        rows, c = rows_for(self, X), len(self.classes)
        check_limit(c, MOST_SHARES, "classes for proportions")
        # Checks every row and option, so that a message names the row as X has it.
        self._balanced.count(X, workers=workers, nan_policy=nan_policy)
        kernel, n = self._balanced._kernel((None, None, 1, False), None, False), rows.shape[0]
        step = max(SHARES_BYTES // (8 * max(c, rows.shape[1])), 1)

        @lru_cache(KEPT_BLOCKS * (n <= KEPT_BLOCKS * step))
        def block(start: int) -> FloatArray:
            found = run(kernel, as_rows(rows.read(start, min(start + step, n))), workers, None, "propagate")
            return found[~np.isnan(found[:, 0])] if nan_policy == "propagate" else found

        return likeliest_shares(lambda: map(block, range(0, n, step)), c)

    @cached_property
    def _balanced(self) -> Mixture:
        """With equal weight for each class, so that its posteriors are in proportion to the likelihoods."""
        positions = self._positions
        weights = np.where(np.bincount(positions, self.weights)[positions] > 0, self.weights, 1)
        weights /= np.bincount(positions, weights)[positions]
        return replaced(self, weights=weights)

    def _soft_values(self, options: Options, X: Any, bits: Any, noise_scale: Any, *running: Any) -> Any:
        """A first call on a plain array needs no runner either. Any other takes the long way."""
        known = self._calls
        kernel = self._kernel(options, bits, is_float32(X.dtype)) if type(X) is np.ndarray else None
        if self._calls is not known:
            result = repeat(self._calls, options, X, bits, noise_scale, *running)
            if result is not None:
                return result
        rows, (workers, out, nan_policy) = rows_for(self, X), running
        side = None if noise_scale is None else noise_reader(X, noise_scale, rows.leading)
        try:
            kernel = kernel or self._kernel(options, bits, rows.dtype == FLOAT32)
            return run(kernel, rows, workers, out, nan_policy, side)
        except BadNoiseScale:
            raise noise_error(noise_scale, rows.leading) from None

    def _kernel(self, options: Options, bits: Any, is_narrow: bool) -> Kernel:
        for call in self._calls:
            if call.is_for(options, bits, is_narrow):
                return call.kernel
        method, dtype, scale, has_gain = options
        dtype = (FLOAT32 if is_narrow else FLOAT64) if dtype is None else dtype
        with DefaultMode(), np.errstate(all="ignore"):
            if method is None:
                chain = self._methods.posteriors(as_result_type(dtype, PROBABILITY_TYPES), has_gain)
            else:
                ones = as_bits(bits, len(self.classes))
                ratios = Ratios(self._methods, ones, method == "max-log", has_gain)
                chain = ratios.chain(as_result_type(dtype, RATIO_TYPES), as_scale(scale))
        kernel = chain.kernel()
        self._set(_calls=(Call(kernel, options, bits, is_narrow), *self._calls[: KEPT_KERNELS - 1]))
        return kernel

    def _decision(self, dtype: np.dtype[Any]) -> Decision:
        def kernel(dtype: np.dtype[Any], fill: bytes, values: NDArray[Any] | None) -> Kernel:
            chain = prepared(methods.most_probable, values)
            return Kernel(chain.job, dtype, (), chain.work, fill, values)

        methods = prepared(lambda: self._methods)
        if methods.cuts is None:
            return Decision(kernel, self.classes, None)
        cells, winners = methods.cuts
        return Decision.of_jobs(cells.classify, CUTS_WORK, self.classes[winners], winners)

    def _outputs(self) -> Outputs:
        return Outputs("probability", "probabilities", self.classes, len(self.classes), self.predict_proba)

    @cached_property
    def _methods(self) -> Methods:
        given = Components(self.means, self.covariances, self.labels, self.weights)
        is_sorted = self.classes is self.labels
        return Methods(as_gaussians(given, self.projections, self._positions, len(self.classes), is_sorted))

    def _arguments(self) -> dict[str, Any]:
        names = ("means", "covariances", "labels", "weights", "projections", *REMEMBERED)
        return {name: getattr(self, name) for name in names} | {
            "covariances": shortest_form(self.covariances)
        }

    def __repr__(self) -> str:
        sizes = f"n_components={len(self.means)}, n_features={self._n_features}"
        return f"Mixture({sizes}, classes={short_list(self.classes)})"
