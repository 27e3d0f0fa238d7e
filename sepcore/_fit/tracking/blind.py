"""Following drift with no labels: cuts slide to the nearest valleys, and axes turn to narrow the levels."""

from __future__ import annotations

import math

import numpy as np

from sepcore._fit.common.grids.grid import Grid
from sepcore._fit.tracking.drift import Lost, Regression
from sepcore._fit.tracking.sighting import Sighting, doubt, look
from sepcore._kernels.fit.valleys import level_sums

# A quantiser's step, and how far the rows usually lie, are read from this many of them.
GLANCED_ROWS = 128
# Rows this many times as far out as the median one have no say in the turning.
OUTLYING = 4
# A step that moves the rows by less than this share of the levels' distance is the last.
SETTLED, MOST_STEPS = 0.05, 40
# Rows within this share of the levels' distance from a cut are nearly wrong.
NEAR = 0.05
# Least squares suits compact levels. An axis that it would blur by more than this stays as it is.
LEAST_CLARITY_KEPT = 0.95
# An axis that ends less like itself than this, as a correlation, has found something else.
LEAST_LIKENESS = 0.85


def follow(grid: Grid, points: np.ndarray, may_turn: bool) -> Grid:
    whole, sightings = None, {}
    for axis, cuts in enumerate(grid.cuts):
        if len(cuts) and (rows := _decided_by(axis, grid, points)) is points:
            whole = whole or Chunk(grid, points, may_turn)
            sightings[axis] = whole.sight(grid.directions[axis], cuts)
        elif len(cuts) and len(rows):
            sightings[axis] = Chunk(grid, rows, may_turn).sight(grid.directions[axis], cuts)
    if all(sighting.n_levels < 2 for sighting in sightings.values()):
        raise Lost(f"its {len(points):,} rows show no two levels with a valley between them")
    directions, all_cuts = grid.directions.copy(), list(grid.cuts)
    for axis, sighting in sightings.items():
        if reason := doubt(sighting):
            raise Lost(f"along projection {axis}, {reason}" if grid.n_axes > 1 else reason)
        directions[axis], all_cuts[axis] = sighting.direction, sighting.cuts
    return Grid(directions, tuple(all_cuts))


def _decided_by(axis: int, grid: Grid, points: np.ndarray) -> np.ndarray:
    """The rows whose label depends on the axis. Elsewhere its cuts may run right through a cluster."""
    assert grid.labels is not None
    matters = (grid.labels != grid.labels.take([0], axis)).any(axis).ravel()
    return points if matters.all() else points[matters[grid.cells(grid.project(points), without=axis)]]


class Chunk:
    def __init__(self, grid: Grid, points: np.ndarray, may_turn: bool) -> None:
        self.columns = np.ascontiguousarray(points.T)
        stride = len(points) // GLANCED_ROWS + 1
        glanced = np.sort(self.columns[:, ::stride])
        gaps = glanced[:, 1:] - glanced[:, :-1]
        self.steps = gaps.min(axis=1, initial=np.inf, where=gaps > 0)
        self.steps[self.steps == np.inf] = 0
        self.regression = None
        if may_turn:
            middles = [[cuts[0] / 2 + cuts[-1] / 2 if len(cuts) else 0] for cuts in grid.cuts]
            distances = np.abs(grid.directions @ self.columns - middles)
            glanced = np.sort(distances[:, ::stride])
            near = (distances <= OUTLYING * glanced[:, glanced.shape[1] // 2, None]).all(axis=0)
            inliers = self.columns if near.all() else self.columns.compress(near, axis=1)
            # With fewer rows, least squares would follow the noise.
            if inliers.shape[1] > 4 * len(inliers):
                self.regression = Regression(inliers)

    def sight(self, direction: np.ndarray, cuts: np.ndarray) -> Sighting:
        if self.regression is None:
            return self._look(direction, cuts)
        turn = Turn(self.regression, direction, cuts)
        turned = self._look(*turn.until(SETTLED))
        # The usual case needs only this one look: the drift is plain, and no more rows are nearly wrong.
        if (
            turned.is_plain
            and turned.rows.rows_near(turned.cuts, turn.near) <= (turn.rows_near**0.5 + 1) ** 2
        ):
            return turned
        # An offset is best met by moving the cuts first. An axis far askew shows only chance valleys.
        kept = self._look(direction, cuts)
        shifted = self._look(*Turn(self.regression, direction, kept.cuts).until(SETTLED / 20))
        shifted = shifted._replace(is_plain=shifted.is_plain and kept.is_plain)
        best = max(self._look(*turn.until(SETTLED / 20)), shifted, key=lambda sighting: sighting.clarity)
        return best if best.n_levels > 1 and best.clarity > LEAST_CLARITY_KEPT * kept.clarity else kept

    def _look(self, direction: np.ndarray, cuts: np.ndarray) -> Sighting:
        return look(direction, direction @ self.columns, cuts, max(np.abs(direction * self.steps).tolist()))


class Turn:
    """Turns an axis until the rows lie closest to the means of the levels that its cuts put them in."""

    def __init__(self, regression: Regression, direction: np.ndarray, cuts: np.ndarray) -> None:
        self.regression, self.start = regression, (direction, cuts)
        self.direction, self.cuts = direction, cuts - direction @ regression.centre
        self.variance = direction @ regression.gram @ direction
        # For k evenly spaced levels, the variance is about k² / 12 times their distance squared.
        self.distance = math.sqrt(12 * self.variance) / (len(cuts) + 1)
        self.near = NEAR * self.distance / math.sqrt(regression.columns.shape[1])
        self.change, self.rows_near = self._step()

    def until(self, settled: float) -> tuple[np.ndarray, np.ndarray]:
        """The direction, at its first length, and the cuts that go with it."""
        for _ in range(MOST_STEPS):
            if self.change <= settled * self.distance:
                break
            self.change, _ = self._step()
        pull, first = self.regression.gram @ self.direction, self.start[0]
        if not pull @ first > LEAST_LIKENESS * math.sqrt(self.variance) * math.sqrt(pull @ self.direction):
            return self.start
        scale = math.hypot(*first) / math.hypot(*self.direction)
        return scale * self.direction, scale * (self.cuts + self.direction @ self.regression.centre)

    def _step(self) -> tuple[float, float]:
        """How far the step moved the rows, and how many of them lay near a cut before it."""
        regression, earlier = self.regression, self.direction
        table = level_sums(regression.columns, earlier @ regression.columns, self.cuts, self.near)
        sums, counts = table[:, :-2], table[:, -2]
        pull = (sums @ earlier / np.maximum(counts, 1)) @ sums
        between = pull @ earlier
        if np.count_nonzero(counts) > 1 and 0 < between < np.inf:
            # As a change, so that the axis keeps what these rows say nothing about.
            turned = earlier + regression.inverse @ (pull - regression.gram @ earlier)
            # Least squares shrinks its answer. This puts the levels back where they were.
            self.direction = turned * (between / (pull @ turned))
        change = self.direction - earlier
        return math.sqrt(abs(change @ regression.gram @ change)), table[:, -1].sum()
