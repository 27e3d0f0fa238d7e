"""The rows as they look along a direction."""

from __future__ import annotations

import numpy as np
from scipy.spatial import KDTree

from sepcore._fit.common.grids.sample import Sample
from sepcore._fit.common.margins.placing import project
from sepcore._fit.common.quantisers import column_steps
from sepcore._fit.common.valleys.density import ATOM, copies
from sepcore._fit.common.valleys.search import Profile, Valleys
from sepcore._fit.levels.faint import with_faint_levels
from sepcore._fit.levels.tally import unlabelled

# Where `shape` asks for more levels, a valley with this much evidence is a better cut than that of k-means.
HINT = 2.0
# Rows of several features are drawn down to this many.
MOST_ROWS = 2**20
LLOYD_STEPS = 50
# A lattice is sought among so many rows around the commonest.
PATCH_ROWS = 512


class Axis:
    """`least` is the evidence that a valley needs."""

    def __init__(self, direction: np.ndarray, rows: Sample, least: float, step: float = 0.0) -> None:
        self.direction, self.least = direction, least
        self.profile = profile = Profile(project(rows.points, direction[None])[0], rows.weights, step)
        self.proven = profile.with_cuts(with_faint_levels(profile, least))

    def valleys(self, most: int, hints_too: bool = False) -> Valleys:
        """At most so many of the clearest valleys."""
        count = len(self.proven.cuts)
        if count == most or (count < most and not hints_too):
            return self.proven
        rows = self.profile.search(self.least if count > most else HINT, most)
        if len(rows) < most:
            # A converter makes many notches. If those that show are just as many as asked for, they are real.
            literal = self.profile.search_literally(self.least)
            rows = literal if len(literal) == most else rows
        found = self.profile.with_cuts(rows)
        return found if count > most or len(found.cuts) > count else self.proven

    def cuts_for(self, n_levels: int) -> np.ndarray:
        """The clearest valleys, and then cuts where they leave the least spread, as in k-means."""
        cuts, unit = self.valleys(n_levels - 1, hints_too=True).cuts, self.profile.unit
        values, counts = self.profile.density.values, self.profile.density.counts
        if n_levels > len(values):
            raise ValueError(
                f"shape asks for {n_levels:,} levels, but X has only {len(values):,} "
                "distinct values along that projection"
            )
        if len(cuts) + 1 == n_levels:
            return cuts
        above = _k_means(values, counts, np.searchsorted(values, cuts / unit), n_levels)
        added = np.maximum(values[above - 1] / 2 + values[above] / 2, np.nextafter(values[above - 1], np.inf))
        return np.sort(np.r_[cuts, unit * added])


def _k_means(values: np.ndarray, counts: np.ndarray, fixed: np.ndarray, n_levels: int) -> np.ndarray:
    """The values that start a level, besides those `fixed`: halve the most spread, then let all settle."""
    ends = np.searchsorted(np.cumsum(counts), counts.sum() * np.array([0.001, 0.999]))
    values = values.clip(*values[ends]) - values[ends[0]]
    sums = np.array([np.r_[0, np.cumsum(counts * values**power)] for power in range(3)])
    starts = np.r_[0, fixed, len(values)]
    while len(starts) <= n_levels:
        count, first, second = np.diff(sums[:, starts])
        level = np.argmax(np.where(np.diff(starts) > 1, second - first**2 / count, -np.inf))
        above = np.searchsorted(values, first[level] / count[level])
        starts = np.insert(starts, level + 1, np.clip(above, starts[level] + 1, starts[level + 1] - 1))
    free = ~np.isin(starts[1:-1], fixed)
    for _ in range(LLOYD_STEPS):
        count, first, _ = np.diff(sums[:, starts])
        moved, means = starts.copy(), first / count
        moved[1:-1][free] = np.searchsorted(values, means[:-1] / 2 + means[1:] / 2)[free]
        if (np.diff(moved) <= 0).any():
            break
        starts = moved
    return starts[1:-1][free]


class Scatter:
    """Rows of several features, and `points`, a draw of them with equal weights, in random order.

    Seen at an angle, a lattice of readings is a comb. So each point is moved at random within its cell.
    """

    def __init__(self, rows: Sample, least: float, rng: np.random.Generator) -> None:
        if spacing := _lattice_spacing(rows):
            rows = unlabelled(rng.normal(np.repeat(rows.points, _repeats(rows), axis=0), spacing / 2))
        self.rows, self.least = rows, least
        columns = [Profile(column, rows.weights) for column in rows.points.T]
        is_continuum = any(column.density.counts.sum() <= len(column.density.counts) for column in columns)
        repeats = _repeats(rows, copies(rows.weights) if is_continuum else 1)
        repeats[is_continuum & (repeats > 1) & (repeats <= ATOM)] = 1
        self.points = rows.points[rng.permutation(np.repeat(np.arange(len(rows)), repeats))]
        self.steps = np.zeros(rows.n_features)
        for at, column in enumerate(columns):
            cells, unit = column.density, column.unit
            if cells.lower is not cells.upper:
                between = cells.values[:-1] / 2 + cells.values[1:] / 2
                places = np.searchsorted(between * unit, self.points[:, at])
                self.points[:, at] = rng.uniform(cells.lower[places], cells.upper[places]) * unit
                self.steps[at] = 0 if cells.steps is None else np.median(cells.steps) * unit

    def along(self, direction: np.ndarray, most_rows: int | None = None) -> Axis:
        """A feature is read from the rows themselves, since one feature's steps need no dither."""
        if np.count_nonzero(direction) == 1:
            return Axis(direction, self.rows, self.least)
        # Dither leaves only the unevenness of the codes, which is under half a step.
        step = np.hypot.reduce(direction * self.steps) / 2
        return Axis(direction, unlabelled(self.points[:most_rows]), self.least, step)


def _repeats(rows: Sample, weight: float = 1.0) -> np.ndarray:
    """How many points stand for each row, if each has at least this weight."""
    weight = min(max(weight, rows.total / MOST_ROWS), rows.total)
    return np.diff(np.rint(np.r_[0, np.cumsum(rows.weights)] / weight)).astype(int)


def _lattice_spacing(rows: Sample) -> float:
    """The spacing of a lattice that no feature's step shows, as of rotated codes; or zero.

    Rows that were rounded are rare at the edge. If all are common, they are a constellation with no noise.
    """
    points, weights = rows.points, rows.weights
    if points.shape[1] > 3 or len(points) < 16 or np.abs(points).max() > 1e150:
        return 0.0
    distances = np.abs(points - points[weights.argmax()]).sum(axis=1)
    patch = points[np.argpartition(distances, min(len(points), PATCH_ROWS) - 1)[:PATCH_ROWS]]
    # Among random rows, the nearest neighbour is often several times as near as the third.
    nearest, third = np.quantile(KDTree(patch).query(patch, [2, 4])[0], 0.1, axis=0)
    if 1.5 * nearest <= third:
        return 0.0
    is_hidden = weights.min() < 2 and column_steps(points, weights).max() < 0.9 * nearest
    return float(nearest) if is_hidden or weights.max() == 1 else 0.0
