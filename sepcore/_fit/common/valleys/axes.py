"""The rows as they look along a direction, and the cuts that an axis adds to those of other axes."""

from __future__ import annotations

from collections.abc import Sequence
from functools import cached_property

import numpy as np

from sepcore._fit.common.grids.sample import Sample
from sepcore._fit.common.margins.placing import project
from sepcore._fit.common.valleys.faint import with_faint_levels
from sepcore._fit.common.valleys.profile import CUT_EVIDENCE, Profile, Valley, between
from sepcore._fit.common.valleys.readings import CODE_EDGE_ERROR, Readings, sighting
from sepcore._fit.common.valleys.tally import distinct_values, unlabelled
from sepcore._kernels.fit.cutting import locate
from sepcore._kernels.fit.valleys import contrast

# With less evidence than this, a valley says less about where to cut than the spread of the rows does.
HINT = 2.0
# Repeated readings are parted into about this many rows at most, besides one for each that is distinct.
MOST_DITHERED = 2**20
LLOYD_STEPS = 50


class Scatter:
    """Rows of several features. Seen at an angle, a lattice of readings is a comb, so they are dithered."""

    def __init__(self, rows: Sample, rng: np.random.Generator) -> None:
        columns = [Readings.of(*distinct_values(column, rows.weights)) for column in rows.points.T]
        self.steps = np.array([np.median(column.steps) for column in columns])
        if any(column.continuous for column in columns):
            rows = unlabelled(rows.points, rows.weights / sighting(rows.weights))
        share = min(1, max(MOST_DITHERED, len(rows)) / rows.total)
        repeats = np.rint(share * rows.weights).clip(1).astype(int)
        points, weights = rows.points, rows.weights / repeats
        if repeats.max() > 1:
            order = rng.permutation(np.repeat(np.arange(len(rows)), repeats))
            points, weights = points[order], weights[order]
        if any(column.lower is not column.upper for column in columns):
            points = np.column_stack([c.dithered(x, rng) for c, x in zip(columns, points.T, strict=True)])
        self.rows, self.dithered = rows, unlabelled(points, weights)

    def along(self, direction: np.ndarray, most_rows: int | None = None) -> Axis:
        """A feature is read from the rows themselves, since one feature's steps need no dither."""
        if np.count_nonzero(direction) == 1:
            return Axis(direction, self.rows)
        blur = CODE_EDGE_ERROR * np.hypot.reduce(direction * self.steps)
        return Axis(direction, self.dithered.take(slice(most_rows)), blur)


class Axis:
    def __init__(self, direction: np.ndarray, rows: Sample, blur: float = 0.0) -> None:
        self.direction, self.rows = direction, rows
        self.z = project(rows.points, direction[None])[0]
        values, weights = distinct_values(self.z, rows.weights)
        # A power of two changes no digit, and keeps widths and their sums far from overflow.
        self.unit = 2.0 ** min(np.frexp(np.abs(values[len(values) * np.arange(1, 4) // 4]).max())[1], 1023)
        with np.errstate(over="ignore"):
            self.profile = Profile(
                Readings.of((values / self.unit).clip(-1e100, 1e100), weights, 1 / self.unit),
                blur / self.unit,
            )

    @cached_property
    def proven(self) -> list[Valley]:
        return with_faint_levels(self.profile)

    def valleys(self, most: int, doubtful_too: bool = False) -> list[Valley]:
        """At most so many of the clearest valleys, in order."""
        profile = self.profile
        if len(profile.valleys) >= most:
            return profile.valleys if len(profile.valleys) == most else profile.clearest(most, CUT_EVIDENCE)
        valleys = list(profile.valleys)
        others = [*self.proven, *(profile.clearest(most, HINT) if doubtful_too else ())]
        cuts = profile.cuts(valleys)
        for valley in sorted(others, key=lambda valley: -valley.evidence):
            (_, left), _, (right, _) = valley.windows
            if len(valleys) < most and not ((left <= cuts) & (cuts <= right)).any() and valley not in valleys:
                valleys.append(valley)
                cuts = np.append(cuts, profile.cuts([valley]))
        return sorted(valleys, key=lambda valley: valley.windows[1, 0])

    def cuts(self, valleys: list[Valley], n_levels: int = 1) -> np.ndarray:
        """A cut in each valley, and others where they leave the least spread until there are `n_levels`."""
        cuts, readings = self.profile.cuts(valleys), self.profile.readings
        if n_levels > len(readings.values):
            raise ValueError(
                f"shape asks for {n_levels:,} levels, but X has only {len(readings.values):,} "
                "distinct values along that projection"
            )
        if len(cuts) + 1 < n_levels:
            cuts = between(
                readings.values, _split(readings, np.searchsorted(readings.values, cuts), n_levels)
            )
        return cuts * self.unit

    def adding_to(
        self, earlier: Sequence[tuple[np.ndarray, np.ndarray]], valleys: list[Valley]
    ) -> list[Valley]:
        """The valleys that are still there within the cells of the `earlier` directions and cuts.

        Two clusters show a valley in nearly every direction, and only one of those is worth a cut.
        """
        if not earlier or not valleys:
            return valleys
        cells = np.zeros(len(self.z), np.intp)
        for direction, cuts in earlier:
            cells = cells * (len(cuts) + 1) + locate(cuts, self.rows.points @ direction)
        windows = np.array([valley.windows for valley in valleys])
        edges, places = np.unique(windows, return_inverse=True)
        bins = cells * (len(edges) + 1) + locate(edges * self.unit, self.z)
        below = np.bincount(bins, self.rows.weights, (cells.max() + 1) * (len(edges) + 1))
        below = below.reshape(-1, len(edges) + 1).cumsum(axis=1)
        rows, widths = np.diff(below[:, places.reshape(windows.shape)])[..., 0], np.diff(windows)[..., 0]

        def within_cells(before: int, at: int, after: int) -> Valley:
            """In each cell, the peak on either side is the best as far as the next valley that is kept."""
            valley = rows[:, at, 1, None], widths[at, 1]
            left = _contrasts(rows[:, before + 1 : at + 1, 0], widths[before + 1 : at + 1, 0], *valley)
            right = _contrasts(rows[:, at:after, 2], widths[at:after, 2], *valley)
            each = np.minimum(left.max(axis=1), right.max(axis=1))
            n_parted = max(int(np.sum(each > CUT_EVIDENCE)), 1)
            return Valley(min(each.sum(), valleys[at].evidence), valleys[at].windows, n_parted)

        kept = [-1, *range(len(valleys)), len(valleys)]
        found = [within_cells(*kept[at : at + 3]) for at in range(len(valleys))]
        while found:
            weakest = int(np.argmin([valley.evidence for valley in found]))
            # A doubtful valley, which a given shape lets in, need only keep half of its evidence.
            if found[weakest].evidence >= min(CUT_EVIDENCE, valleys[kept[weakest + 1]].evidence / 2):
                break
            del kept[weakest + 1], found[weakest]
            for at in range(max(weakest - 1, 0), min(weakest + 1, len(found))):
                found[at] = within_cells(*kept[at : at + 3])
        return found


_contrasts = np.vectorize(contrast, otypes=[float])


def _split(readings: Readings, fixed: np.ndarray, n_levels: int) -> np.ndarray:
    """Add to the values that start a level, by k-means: halve the most spread level, then let all settle."""
    counts = readings.counts
    ends = np.searchsorted(np.cumsum(counts), counts.sum() * np.array([0.001, 0.999]))
    values = readings.values.clip(*readings.values[ends]) - readings.values[ends[0]]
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
    return starts[1:-1]
