"""Clusters that lie in no grid: break each cell into pieces, and join those with no valley between them.

This follows ISO-SPLIT (Magland and Barnett, 2015), with the test for a valley that all else here uses.
"""

from __future__ import annotations

import itertools
from dataclasses import dataclass

import numpy as np
from scipy.special import bdtrc, chdtri

from sepcore._fit.common.grids.grid import Grid
from sepcore._fit.common.grids.sample import group_means, squared_distances, unit
from sepcore._fit.common.progress import still_working
from sepcore._fit.common.regions import split_by
from sepcore._fit.common.valleys.search import FALSE_ALARM, Profile
from sepcore._fit.levels.axes import HINT
from sepcore._fit.levels.faint import with_faint_levels
from sepcore._fit.levels.search import PRICE_PER_WEIGHT, ROWS_PER_WEIGHT, Search
from sepcore._fit.levels.tally import unlabelled
from sepcore._kernels.fit.cutting import locate

# A set of rows is broken into at most this many pieces, of this many rows on average.
MOST_PIECES, PIECE_ROWS = 24, 10
# Two pieces of one lump may form a V, whose notch shows as a shallow valley. So a valley between pieces
# needs this many more nats for each row of the lighter one, which makes it about half as high as its peaks.
DEPTH = 0.03
# A piece is compared with this many of the nearest others.
NEIGHBOURS = 6
# The search for cells that hold several clusters ends after so many in a row, widest first, held one.
PATIENCE = 8
# The cells of a grid that is so full share the evidence of its valleys, and need none of their own.
FULL = 0.8
# With fewer rows, a full grid may be one by chance.
FEW_ROWS = 2000
# With more clusters than this, the grid stands as it is.
MOST_CLUSTERS = 512
# An overload code is moved in to so many spreads, or its square would swamp the other rows' in float64.
FARTHEST = 1e5
# The share of a Gaussian's rows that lie outside its core.
OUTSIDE = 0.002


@dataclass(eq=False)
class Cluster:
    rows: np.ndarray
    mean: np.ndarray
    covariance: np.ndarray
    # It stands for a cell of a full grid. Two such are never joined.
    is_cell: bool = False

    @classmethod
    def of(cls, points: np.ndarray, rows: np.ndarray, is_cell: bool = False) -> Cluster:
        """With the moments of its core, so that outliers do not turn its borders."""
        core = points[rows[: 64 * max(points.shape[1], 16)]]
        n_features = points.shape[1]
        for _ in range(6):
            mean = core.sum(axis=0) / len(core)
            covariance = (core - mean).T @ (core - mean) / len(core)
            # Few rows have too flat a shape.
            covariance += np.eye(n_features) * (covariance.trace() / len(core) ** 2 + 1e-14)
            found = cls(rows, mean, covariance, is_cell)
            distances = found.distances(core) / chdtri(n_features, OUTSIDE)
            if distances.max() < 2:
                break
            core = core[distances < 1]
        return found

    def whitened(self, points: np.ndarray) -> np.ndarray:
        return (points - self.mean) @ np.linalg.inv(np.linalg.cholesky(self.covariance)).T

    def log_likelihood(self) -> float:
        """Of its rows, as one Gaussian of a mixture, but for a constant for each row."""
        return len(self.rows) * (np.log(len(self.rows)) - np.linalg.slogdet(self.covariance)[1] / 2)

    def distances(self, points: np.ndarray) -> np.ndarray:
        """Squared Mahalanobis distances."""
        whitened = self.whitened(points)
        return np.einsum("ij,ij->i", whitened, whitened)


def separations(one: Cluster, others: list[Cluster]) -> tuple[np.ndarray, np.ndarray]:
    """For each other cluster, the direction towards it that best parts the two (Anderson and Bahadur, 1962),
    and how many standard deviations then lie between each mean and the border.
    """
    offsets = np.array([other.mean for other in others])[..., None] - one.mean[:, None]
    covariances = np.array([[one.covariance, other.covariance] for other in others])
    widths = np.ones((len(others), 2, 1, 1))
    for _ in range(3):
        directions = np.linalg.solve((covariances / widths).sum(axis=1), offsets)[:, None]
        widths = np.sqrt(directions.swapaxes(2, 3) @ covariances @ directions + 1e-300)
    return directions[:, 0, :, 0], (directions[:, 0] * offsets).sum(axis=(1, 2)) / widths.sum(axis=(1, 2, 3))


class Clusters:
    """Among the whitened rows of a search, starting from the cells of the grid that it chose."""

    def __init__(self, source: Search, grid: Grid) -> None:
        self.source, self.grid, rows = source, grid, source.rows.points
        self.points = (
            source.standardiser.apply(unlabelled(rows)).points.clip(-FARTHEST, FARTHEST) @ source.matrix
        )
        self.steps = (source.rows.steps / source.standardiser.spread)[:, None] * source.matrix
        self.projected = grid.project(rows)
        self.cells = np.unique(grid.cells(self.projected), return_inverse=True)[1]

    def search(self) -> list[Cluster]:
        """The clusters between which valleys have enough evidence, after their price."""
        grid, cells, self.has_hints = self.grid, self.cells, True
        members, sizes = split_by(cells), np.bincount(cells)
        if len(members) > MOST_CLUSTERS:
            return []
        is_level = sizes >= min(2 * PIECE_ROWS, np.median(sizes[cells]) / 4)
        is_level &= (is_level.sum() >= FULL * grid.n_cells) & ~_lean_on_cuts(grid, self.projected, cells)
        # A direction that is fitted to two pieces is less free than one that is sought, and pays half. And
        # each cell of a large grid is one more chance of a false cluster.
        price = PRICE_PER_WEIGHT / 2 * (self.source.rank - 1) + np.log(max(is_level.sum() / 4, 1))
        self.least = self.source.rows.least + price
        residuals = self.points - group_means(cells, len(members), np.ones(len(cells)), self.points)[cells]
        spreads = np.bincount(cells, np.einsum("ij,ij->i", residuals, residuals)) / sizes
        found: list[Cluster] = []
        idle = 0
        for cell in np.argsort(-spreads, kind="stable"):
            parts = [Cluster.of(self.points, members[cell], is_level[cell])]
            if idle < PATIENCE and sizes[cell] >= 2 * PIECE_ROWS:
                parts = self._split(parts[0])
                idle = 0 if len(parts) > 1 else idle + 1
                max(parts, key=lambda part: len(part.rows)).is_cell = is_level[cell]
            found += parts
        if len(found) > MOST_CLUSTERS:
            return []
        found = self._joined(found)
        if len(members) > 1 and (not is_level.any() or len(cells) < FEW_ROWS):
            # The grid may have been a bad start.
            self.has_hints = False
            afresh = self._joined(self._split(Cluster.of(self.points, np.arange(len(cells)))))
            scores = [sum(each.log_likelihood() - self.least for each in way) for way in (found, afresh)]
            # Many rows can show a valley that is too shallow for that score to favour it.
            fewest = 2 if len(cells) < FEW_ROWS else len(found)
            return afresh if len(afresh) >= fewest and scores[1] > scores[0] + self.least else found
        return found

    def halved(self, clusters: list[Cluster], count: int) -> list[Cluster]:
        """Up to `count` clusters, where two Gaussians fit one clearly better though no valley shows."""
        while 0 < len(clusters) < count:
            most, best = self.least, clusters
            for whole in clusters:
                if len(whole.rows) < 2 * PIECE_ROWS:
                    continue
                sides = split_by(_halves(whole.whitened(self.points[whole.rows]), 2, self.source.rng))
                halves = [Cluster.of(self.points, whole.rows[rows]) for rows in sides]
                if (gain := sum(half.log_likelihood() for half in halves) - whole.log_likelihood()) > most:
                    most, best = gain, [each for each in clusters if each is not whole] + halves
            if best is clusters:
                break
            clusters = best
        return clusters

    def are_cells(self, clusters: list[Cluster]) -> bool:
        """Is each cell with rows one of the clusters, or were there too many to tell?"""
        homes = [np.bincount(self.cells[each.rows]) for each in clusters]
        is_same = len({home.argmax() for home in homes}) == len(homes) == self.cells.max() + 1
        return not homes or (is_same and sum(map(np.max, homes)) >= (1 - OUTSIDE) * len(self.cells))

    def cuts_between(self, one: Cluster, other: Cluster, direction: np.ndarray) -> np.ndarray:
        """The valleys among the rows of both. One that the grid has too needs only a hint of its own."""
        still_working()
        # More rows than a thousand a cluster add nothing, since the valley must be deep.
        stride = max(min(len(one.rows), len(other.rows)) // 1000, 1)
        lower, upper = (self.points[each.rows[::stride]] @ direction for each in (one, other))
        lighter, step = min(len(lower), len(upper)), np.hypot.reduce(self.steps @ direction) / 2
        if len(lower) + len(upper) < 2 * ROWS_PER_WEIGHT * len(direction):
            return np.empty(0)
        profile, least = Profile(np.r_[lower, upper], step=step), self.least + DEPTH * lighter
        cuts = profile.with_cuts(with_faint_levels(profile, least)).cuts
        if (
            len(cuts)
            or not self.has_hints
            or np.intersect1d(self.cells[one.rows[:3]], self.cells[other.rows[:3]]).size
        ):
            return cuts
        cuts = profile.with_cuts(profile.search(HINT, 1)).cuts
        return cuts if len(cuts) and np.sum(lower > cuts) + np.sum(upper < cuts) < lighter / 10 else cuts[:0]

    def _split(self, cluster: Cluster) -> list[Cluster]:
        """Each part is broken up afresh in its own coordinates, which shows what was too fine before."""
        count = min(len(cluster.rows) // max(PIECE_ROWS, 2 * len(cluster.mean)), MOST_PIECES)
        if count < 2:
            return [cluster]
        whitened = cluster.whitened(self.points[cluster.rows]).clip(-1e6, 1e6)
        for divide in (_k_means, _halves):
            pieces = split_by(divide(whitened, count, self.source.rng))
            parts = self._joined([Cluster.of(self.points, cluster.rows[rows]) for rows in pieces])
            if len(parts) > 1:
                return [piece for part in parts for piece in self._split(part)]
        return [cluster]

    def _joined(self, clusters: list[Cluster]) -> list[Cluster]:
        """Take the closest pair first, so that a cluster is whole before its gaps are tested."""
        pairs: dict[tuple[Cluster, Cluster], tuple[float, np.ndarray]] = {}
        kept: list[Cluster] = []
        redrawn = 2 * len(clusters)
        while clusters or pairs:
            for new in clusters:
                if others := [other for other in kept if not (new.is_cell and other.is_cell)]:
                    directions, distances = separations(new, others)
                    for at in np.argsort(distances)[:NEIGHBOURS]:
                        pairs[new, others[at]] = distances[at], directions[at]
                kept.append(new)
            clusters = []
            for one, other in sorted(pairs, key=lambda pair: pairs[pair][0]):
                direction, rows = pairs.pop((one, other))[1], np.sort(np.r_[one.rows, other.rows])
                cuts = self.cuts_between(one, other, direction)
                sides = split_by(np.searchsorted(cuts, self.points[rows] @ direction))
                if len(sides) == 1 or (redrawn and not np.array_equal(rows[sides[0]], one.rows)):
                    redrawn -= len(sides) > 1
                    clusters = [Cluster.of(self.points, rows[side]) for side in sides]
                    for earlier in (one, other):
                        heir = np.searchsorted(cuts, earlier.mean @ direction).clip(max=len(sides) - 1)
                        clusters[heir].is_cell |= earlier.is_cell
                if clusters:
                    kept = [each for each in kept if each not in (one, other)]
                    pairs = {pair: pairs[pair] for pair in pairs if one not in pair and other not in pair}
                    break
        return kept


def _lean_on_cuts(grid: Grid, projected: np.ndarray, cells: np.ndarray) -> np.ndarray:
    """Which cells have, beyond chance, thrice their share of the tenth of a level that is nearest to a cut.

    Those hold a slice of a cluster.
    """
    sizes = np.bincount(cells)
    leaning = np.zeros(len(sizes), bool)
    for cuts, z in zip(grid.cuts, projected, strict=True):
        for lower, upper in itertools.pairwise(split_by(locate(cuts, z))):
            for rows, away in ((lower, -z[lower]), (upper, z[upper])):
                near = np.bincount(cells[rows[away < np.quantile(away, 0.1)]], minlength=len(sizes))
                leaning |= (near > 0.3 * sizes) & (bdtrc(near - 1, sizes, 0.1) < FALSE_ALARM / len(sizes))
    return leaning


def _k_means(points: np.ndarray, count: int, rng: np.random.Generator) -> np.ndarray:
    """Every other seed favours far rows much more than k-means++ does, so that light clusters get one."""
    seeds, nearest = [0], np.full(len(points), np.inf)
    for seed in range(1, count):
        offsets = points - points[seeds[-1]]
        nearest = np.minimum(nearest, np.einsum("ij,ij->i", offsets, offsets))
        odds = np.cumsum(nearest * nearest * nearest if seed % 2 else nearest)
        seeds.append(int(np.searchsorted(odds, rng.random() * odds[-1])))
    centres = points[seeds]
    for _ in range(4):
        labels = squared_distances(points, centres).argmin(axis=1)
        centres = group_means(labels, count, np.ones(len(points)), points)
    return labels


def _halves(points: np.ndarray, count: int, rng: np.random.Generator) -> np.ndarray:
    """Whitening flattens two clusters into plates, which k-means may cut across. So also try random
    directions, closing in on the best, for the split that two Gaussians fit best (Kittler and Illingworth).
    """
    some, best = points[:512], np.zeros(points.shape[1])
    below = np.arange(PIECE_ROWS, len(some) - PIECE_ROWS + 1)
    above = len(some) - below
    for spread in (1, 0.3, 0.1):
        directions = unit(best + rng.normal(0, spread, (32 * len(best), len(best)))[:128])
        z = np.sort(directions @ some.T)
        sums = np.cumsum([z, z * z], axis=2)
        lower, costs = sums[..., below - 1], 0.0
        for rows, (total, squares) in ((below, lower), (above, sums[..., -1:] - lower)):
            costs += rows * np.log((squares / rows - (total / rows) ** 2).clip(1e-12) / rows**2)
        at, split = np.unravel_index(np.argmin(costs), (len(z), len(below)))
        best, cut = directions[at], z[at, below[split] - 1 : below[split] + 1].mean()
    return points @ best > cut
