"""The one regression of the learners: affine, weighted, proof against gross outliers, and shrunk if asked.

Rows that lie far out start with next to no weight. Each row is then kept or dropped by its studentised
residual, until that settles. So the answer is plain least squares on the rows that are not outliers.
A burst of bad rows can hide from that test by bending the map. The steps of least trimmed squares show it.
"""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
from scipy.special import chdtri

from sepcore._fit.common.progress import still_working

# The share of Gaussian rows that would be dropped if the noise were known: about five standard deviations.
FALSE_OUTLIERS = 1e-6
# The same once a burst has shown. Bad rows are then common, and those let back in would bring the rest.
FALSE_IN_A_BURST = 3e-3
# The noise is measured at this quantile of the residuals, so a fifth of the rows may be outliers.
NOISE_QUANTILE = 0.8
# A row starts with its full weight within this many half-widths of the middle 90% of a column's values.
NEAR = 1.5
# Fewer rows cannot outvote a glitch among them.
LEAST_GROUP = 3
# Relative to the largest spread of standardised inputs, less than this is rounding.
RESOLUTION = 1e-12
# In units of a standardised input's variance: from as good as none to as good as infinite.
RIDGES = np.geomspace(1e-24, 1e6, 121)
MOST_ROUNDS = 6
# Trimming keeps this share of the rows, if that leaves so many beyond the parameters.
TRIMMED, SPARE_ROWS = 0.6, 10
# It goes on while each step brings the median squared error down to this share.
CLEAR_FALL = 0.9


@dataclass(frozen=True)
class Regression:
    """``targets ≈ inputs @ slopes + offset``."""

    slopes: np.ndarray  # (d, r)
    offset: np.ndarray  # (r,)
    weights: np.ndarray  # (n,): as given, and 0 for an outlier
    residuals: np.ndarray  # (n, r): the targets less their fitted values
    leverages: np.ndarray  # (n,): the variance of each row's fitted value, over that of the noise
    freedom: float  # the effective number of parameters for each target, with the offset

    def __call__(self, inputs: np.ndarray) -> np.ndarray:
        return inputs @ self.slopes + self.offset

    @property
    def held_out(self) -> np.ndarray:
        """Each row's residual in the fit that lacks it, or one of its repeats."""
        return self.residuals / np.maximum(1 - np.minimum(self.weights, 1) * self.leverages, 1e-12)[:, None]

    @property
    def noise(self) -> np.ndarray:
        """The unbiased covariance (r, r) of the residuals, outliers aside."""
        kept = self.weights > 0
        residuals, weights = self.residuals[kept], self.weights[kept]
        return (residuals.conj().T * weights) @ residuals / max(weights.sum() - self.freedom, 1.0)


def regress(
    inputs: np.ndarray,
    targets: np.ndarray,
    weights: np.ndarray | None = None,
    *,
    groups: np.ndarray | None = None,
    shrink: bool = False,
    prior: np.ndarray | None = None,
) -> Regression:
    """Regress `targets` (n, r) on `inputs` (n, d), both real or both complex. `weights` count rows.

    `groups` number the rows' classes, if any: a class that lies far out as a whole is not an outlier.
    The slopes along which the inputs do not vary are those of `prior` (d, r), or 0. With `shrink`, all
    slopes are drawn towards those, by the ridge that makes the targets likeliest.
    """
    weights = np.ones(len(inputs)) if weights is None else weights
    # Rows of a few numbers are slow to work on, so all work is on columns.
    x, y = np.ascontiguousarray(inputs.T), np.ascontiguousarray(targets.T)
    present = weights > 0

    def settled(trust: np.ndarray, false_outliers: float) -> Regression:
        for _ in range(MOST_ROUNDS):
            found = _least_squares(x, y, weights * trust, shrink, prior)
            inliers = _inliers(found, y, present & (trust > 0.5), false_outliers)
            if np.array_equal(inliers[present], trust[present]):
                break
            trust = inliers.astype(float)
        return found

    def is_clearly_better(trial: Regression, other: Regression) -> bool:
        ours, theirs = (np.median(_squared_errors(each)[present]) for each in (trial, other))
        return bool(ours < CLEAR_FALL * theirs)

    best = found = settled(_initial_trust(x, y, present, groups), FALSE_OUTLIERS)
    while TRIMMED * np.count_nonzero(best.weights) > found.freedom + SPARE_ROWS:
        errors = _squared_errors(best)
        trust = errors <= np.quantile(errors[present], TRIMMED, method="lower")
        trial = _least_squares(x, y, weights * trust, shrink, prior)
        if not is_clearly_better(trial, best):
            break
        # Rows of one class fit any map that is constant.
        if y[:, trust].var(axis=1).sum() < y[:, found.weights > 0].var(axis=1).sum() / 100:
            break
        best = trial
    if best is not found:
        best = settled(1.0 * (best.weights > 0), FALSE_IN_A_BURST)
    return best if best is found or is_clearly_better(best, found) else found


def _squared_errors(found: Regression) -> np.ndarray:
    with np.errstate(over="ignore", invalid="ignore"):
        return np.nan_to_num((np.abs(found.held_out.T) ** 2).sum(axis=0), nan=np.inf)


def least_squares(
    inputs: np.ndarray,
    targets: np.ndarray,
    weights: np.ndarray,
    *,
    shrink: bool = False,
    prior: np.ndarray | None = None,
) -> Regression:
    """`regress`, for rows whose outliers already have no weight."""
    x, y = np.ascontiguousarray(inputs.T), np.ascontiguousarray(targets.T)
    return _least_squares(x, y, weights, shrink, prior)


def _initial_trust(
    x: np.ndarray, y: np.ndarray, present: np.ndarray, groups: np.ndarray | None
) -> np.ndarray:
    """1 for a row among the others. It falls faster than leverage grows, so a far row has no influence."""
    distances = np.zeros(len(present))
    for column in (*x, *y):
        for part in (column.real, column.imag) if np.iscomplexobj(column) else (column,):
            # Distinct values, so that neither idle rows nor a frequent no-data code set the scale.
            ordered = np.sort(part if present.all() else part[present])
            values = ordered[np.append(True, ordered[1:] != ordered[:-1])]
            trimmed = max(len(values) // 20, min(len(values) // 6, 2))
            low, high = values[trimmed] / 2, values[-1 - trimmed] / 2
            reach = NEAR * (high - low)
            if reach > 0 and max(ordered[-1] - (low + high), low + high - ordered[0]) > reach:
                with np.errstate(over="ignore"):
                    np.maximum(distances, np.abs(part - (low + high)) / reach, out=distances)
    if groups is not None and distances.any():
        rows = np.flatnonzero(present)
        rows = rows[np.lexsort((distances[rows], groups[rows]))]
        sizes = np.bincount(groups[rows], minlength=groups.max() + 1)
        medians = distances[rows[np.maximum(np.cumsum(sizes) - 1 - sizes // 2, 0)]]
        distances /= np.where(sizes >= LEAST_GROUP, np.clip(medians, 1, 1e300), 1)[groups]
    return np.square(np.square(1 / np.maximum(distances, 1)))


def _least_squares(
    x: np.ndarray, y: np.ndarray, weights: np.ndarray, shrink: bool, prior: np.ndarray | None
) -> Regression:
    still_working()
    total = float(weights.sum())
    shares = weights / total
    roots = np.sqrt(shares)
    # An outlier may be as large as a float can be. It has no weight, and its residual may be infinite.
    with np.errstate(over="ignore", invalid="ignore"):
        (x, centre), (y, mean) = _centred(x, shares), _centred(y, shares)
        scaled, wanted = x * roots, y * roots
        if prior is not None:
            wanted -= prior.T @ scaled
        peaks = np.abs(scaled).max(axis=1)
        # An input that varies by rounding alone gets no weight.
        peaks = np.where(peaks > 4 * np.spacing(np.abs(centre)) * roots.max(), peaks, np.inf)
        scaled /= peaks[:, None]
        sizes = np.maximum(np.linalg.norm(scaled, axis=1), 1.0)
        scaled /= sizes[:, None]
        variances, axes = principal_axes(scaled)
        moments = axes.conj().T @ (scaled.conj() @ wanted.T)
        squares = (np.abs(moments) ** 2).sum(axis=1)
        ridge = likeliest_ridge(variances, squares, np.vdot(wanted, wanted).real, total)[0] if shrink else 0.0
        axes = axes / (peaks * sizes)[:, None]
        slopes = axes @ (moments / (variances + ridge)[:, None]) + (0 if prior is None else prior)
        residuals = y - slopes.T @ x
        scores = (axes / np.sqrt(variances + ridge)).T @ x
        leverages = (1 + np.einsum("ij,ij->j", scores, scores.conj()).real) / total
    freedom = 1 + float(np.sum(variances / (variances + ridge)))
    return Regression(slopes, mean - centre @ slopes, weights, residuals.T, leverages, freedom)


def _centred(columns: np.ndarray, shares: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """A row's own values are taken off first, so that a constant column becomes exactly 0."""
    row = columns[:, shares.argmax()]
    columns = columns - row[:, None]
    mean = columns @ shares
    columns -= mean[:, None]
    return columns, row + mean


def principal_axes(columns: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The eigenvalues and eigenvectors of the Gram matrix of `columns` (d, n), but for those of rounding."""
    if not len(columns):
        return np.empty(0), np.empty((0, 0))
    if len(columns) < columns.shape[1]:
        variances, axes = np.linalg.eigh(columns.conj() @ columns.T)
        # Each constant column has an eigenvalue of exactly 0.
        live = slice(
            np.count_nonzero(~columns.any(axis=1)) if variances[0] <= 1e-7 * variances[-1] else 0, None
        )
        if (variances[live] > 1e-7 * variances[-1]).all():
            return variances[live], axes[:, live]
    # Squaring would lose a direction whose spread is 1e-8 of another's, as where two clocks differ.
    axes, sizes, _ = np.linalg.svd(columns.conj(), full_matrices=False)
    kept = sizes > RESOLUTION * sizes[0]
    return sizes[kept] ** 2, axes[:, kept]


def likeliest_ridge(
    variances: np.ndarray, squared_moments: np.ndarray, total: float, rows: float
) -> tuple[float, float]:
    """Empirical Bayes: the ridge under whose Gaussian prior the targets have the most marginal likelihood.

    The targets have the variance `total`, and those squared covariances with the inputs' principal axes.
    Also returns the log Bayes factor, for each target, against slopes of 0.
    """
    explained = squared_moments / variances
    left = max(total - explained.sum(), 0.0) + 1e-14 * total + 1e-300
    kept = RIDGES[:, None] / (variances + RIDGES[:, None])
    costs = (rows - 1) * np.log(left + kept @ explained) - np.log(kept).sum(axis=1)
    return float(RIDGES[costs.argmin()]), float(costs[-1] - costs.min()) / 2


def _inliers(found: Regression, y: np.ndarray, trusted: np.ndarray, false_outliers: float) -> np.ndarray:
    """The rows whose studentised residuals noise can explain."""
    spare = np.count_nonzero(trusted) - found.freedom
    if spare < LEAST_GROUP:
        return trusted
    parts = len(y) * (2 if np.iscomplexobj(y) else 1)
    with np.errstate(over="ignore", invalid="ignore"):
        # A row that was left out gains no benefit from its leverage: a glitch has more of that than any.
        variances = np.where(trusted, np.maximum(1 - np.minimum(found.weights, 1) * found.leverages, 1e-6), 1)
        variances += np.where(trusted, 0, np.minimum(found.leverages, 1))
        squares = np.abs(found.residuals.T) ** 2 / variances
        usual = squares if trusted.all() else squares[:, trusted]
        at = int(NOISE_QUANTILE * (usual.shape[1] - 1))
        rounding = (1e-12 * np.abs(y).max(axis=1, where=trusted, initial=0)) ** 2 + 1e-300
        noise = np.partition(usual, at, axis=1)[:, at] / chdtri(parts / len(y), 1 - NOISE_QUANTILE) + rounding
        # Few rows measure the noise poorly. This is the first-order widening from chi-squared to F.
        limit = chdtri(parts, false_outliers)
        return (1 / noise) @ squares <= limit * (1 + (limit - parts) / (2 * spare))
