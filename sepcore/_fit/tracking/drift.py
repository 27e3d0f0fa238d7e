"""What following drift needs, with labels or without: turning an axis, and moving what was not seen."""

from __future__ import annotations

import numpy as np

from sepcore._fit.common.grids.coordinates import NULL_VARIANCE

# Intervals are even if the widest is less than this many times the narrowest.
EVEN = 1.25


class Lost(Exception):
    """The rows do not fit the grid. The message says how."""


class Regression:
    """Least squares on the rows of some `columns` (d, n), prepared once for many targets."""

    def __init__(self, columns: np.ndarray) -> None:
        self.centre = columns.sum(axis=1) / columns.shape[1]
        self.columns = columns - self.centre[:, None]
        self.gram = gram = self.columns @ self.columns.T
        # A feature that varies by rounding alone gets no weight.
        sizes = np.sqrt(gram.diagonal())
        sizes = np.where(sizes > 1e-13 * columns.shape[1] ** 0.5 * np.abs(self.centre), sizes, np.inf)
        variances, axes = np.linalg.eigh(gram / sizes / sizes[:, None])
        whitening = (
            axes / np.sqrt(np.where(variances > 100 * NULL_VARIANCE, variances, np.inf)) / sizes[:, None]
        )
        self.inverse = whitening @ whitening.T

    def weights(self, targets: np.ndarray) -> np.ndarray:
        return self.inverse @ (self.columns @ targets)


def nominal_centres(cuts: np.ndarray) -> np.ndarray:
    """Where levels would lie if each were in the middle of its interval. It takes at least two cuts."""
    edges = np.concatenate([[2 * cuts[0] - cuts[1]], cuts, [2 * cuts[-1] - cuts[-2]]])
    return edges[:-1] / 2 + edges[1:] / 2


def moved(places: np.ndarray, old: np.ndarray, new: np.ndarray) -> np.ndarray:
    """Where `places` go if the increasing `old` go to `new`: by interpolation, and beyond by their gain."""
    gain = (new[-1] - new[0]) / (old[-1] - old[0]) if len(old) > 1 else 1.0
    return np.interp(places, old, new) + gain * (places - np.clip(places, old[0], old[-1]))


def completed(
    old: np.ndarray, cuts: np.ndarray, measured: np.ndarray, centres: np.ndarray, present: np.ndarray
) -> np.ndarray:
    """The `measured` cuts, with the rest moved as their neighbours did. `centres` are those of the levels."""
    if measured.all():
        return cuts
    before, after = old[measured], cuts[measured]
    # A partition does not hold its levels' centres. They can be told from even cuts, or must be guessed.
    widths = np.diff(old)
    if len(old) > 1 and (not measured.any() or (len(old) > 2 and widths.max() < EVEN * widths.min())):
        exposed = present & ~(np.r_[True, measured] & np.r_[measured, True])
        before, after = np.r_[before, nominal_centres(old)[exposed]], np.r_[after, centres[exposed]]
    order = np.argsort(before)
    return moved(old, before[order], after[order]) if len(before) else old
