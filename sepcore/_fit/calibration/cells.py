"""What the partition adds to the rows: their groups, places for absent classes, and its own decisions."""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np
from scipy.spatial import KDTree

from sepcore._base.checks import FloatArray
from sepcore._base.limits import MAX_COMPONENTS, check_limit
from sepcore._fit.calibration.rows import Frame, Rows
from sepcore._fit.common.gaussians import Gaussians
from sepcore._fit.common.regions import (
    are_even,
    cells_are_clusters,
    group_means,
    group_medians,
    regions_of,
    split_by,
)
from sepcore._model.partition import Partition, cell_classes

# A class's rows in one region are fitted apart from its others if there are at least so many.
LEAST_REGION_ROWS = 8
# A class with no rows counts as this much of one.
ABSENT_ROWS = 0.5
# A partition is imitated with these multiples of its rows' variance within their intervals.
TEMPERATURES = 2.0 ** np.arange(-4, 5)
# It takes a Gaussian for each cell, so a larger partition is not imitated.
MOST_IMITATED = 2**14


class Cells:
    def __init__(self, p: Partition, frame: Frame) -> None:
        self.p, self.frame, self.classes = p, frame, cell_classes(p)
        self.n_cuts = sum(p.shape) - len(p.shape)
        self.regions = regions_of(self.classes.reshape(p.shape))

    def groups(self, rows: Rows) -> np.ndarray:
        """The rows of each class, split by region. A row outside those regions joins the nearest of them."""
        z, weights, labels, cells = rows
        regions, at_home = self.regions[cells], self.classes[cells] == labels
        if at_home.any() and self.regions.max() + 1 < len(self.regions):
            home = rows.take(at_home)
            if cells_are_clusters(home.z, home.weights, home.cells, regions[at_home], self.frame.floor):
                regions = cells
        at_home &= np.bincount(regions, weights * at_home)[regions] >= LEAST_REGION_ROWS
        groups, n_groups = np.empty(len(z), np.intp), 0
        for members in split_by(labels):
            home, strays = members[at_home[members]], members[~at_home[members]]
            keys, parts = np.unique(regions[home], return_inverse=True)
            groups[members] = n_groups
            if len(keys) > 1:
                spreads = np.maximum(z[home].std(axis=0), 1e-100)
                groups[home] += parts
                centres = KDTree(group_medians(z[home], parts) / spreads)
                groups[strays] += centres.query(z[strays] / spreads)[1]
            n_groups += max(len(keys), 1)
        return groups

    def stand_ins(self) -> tuple[np.ndarray, FloatArray, FloatArray]:
        """For each region of a class with no rows: the class, the mean, and the weight in rows."""
        p, frame, rows = self.p, self.frame, self.frame.rows
        absent = np.bincount(rows.labels, minlength=len(p.classes)) == 0
        empty = np.flatnonzero(absent[self.classes])
        n_regions = np.count_nonzero(np.bincount(self.regions[empty]))
        check_limit(int(n_regions), MAX_COMPONENTS, "regions of classes that have no rows")
        # A class with no cell hides behind the commonest, where it is never the likeliest.
        classes = np.setdiff1d(np.flatnonzero(absent), self.classes[empty])
        commonest = rows.labels == np.bincount(rows.labels, rows.weights).argmax()
        means = np.tile(np.median(rows.z[commonest], axis=0), (len(classes), 1))
        if len(empty):
            indices = np.unravel_index(empty, p.shape)
            # The rows in an absent class's cells are other classes' tails, which lie at the edge.
            at_home = ~absent[self.classes[rows.cells]]
            levels = zip(self._levels(rows.take(at_home) if at_home.any() else rows), indices, strict=True)
            centres = np.column_stack([places[index] for places, index in levels]) @ frame.onto_span
            # With dependent projections no row can reach some cells, whose labels then say nothing.
            places = zip(centres.T, p.boundaries, indices, strict=True)
            reached = np.all([cuts[1:-1].searchsorted(along, "right") == at for along, cuts, at in places], 0)
            kept = reached | ~np.isin(self.classes[empty], self.classes[empty[reached]])
            _, firsts, regions = np.unique(self.regions[empty[kept]], return_index=True, return_inverse=True)
            inward = frame.inward(centres[kept][:, frame.kept])
            classes = np.append(classes, self.classes[empty[kept][firsts]])
            means = np.vstack([means, group_means(inward, np.ones(len(regions)), regions)[1]])
        return classes, means, ABSENT_ROWS / np.bincount(classes)[classes]

    def _levels(self, rows: Rows) -> Iterator[FloatArray]:
        """Along each projection, each interval's median. An empty one is taken to be like its neighbour."""
        indices = np.unravel_index(rows.cells, self.p.shape)
        outward = self.frame.means_outward(rows.z)
        for along, index, edges in zip(outward.T, indices, self.p.boundaries, strict=True):
            medians = group_medians(along[:, None], index, len(edges) - 1)[:, 0]
            seen = np.bincount(index, minlength=len(edges) - 1) > 0
            with np.errstate(invalid="ignore"):
                centres = np.where(seen, medians, edges[:-1] / 2 + edges[1:] / 2)
            for end, neighbour, cut in ((0, 1, 1), (-1, -2, -2)):
                if not np.isfinite(centres[end]):
                    centres[end] = 2 * edges[cut] - centres[neighbour]
            yield centres

    def lattice(self) -> FloatArray | None:
        """The middle of each class's cell, if each has one cell of an even grid."""
        cuts = [edges[1:-1] for edges in self.p.boundaries]
        if len(self.classes) != len(self.p.classes) or np.bincount(self.classes).max() > 1:
            return None
        # Two levels are always even, so a register of three qubits or more is a lattice too.
        is_register = self.p.shape == (2,) * max(len(cuts), 3)
        if len(self.frame.kept) < len(cuts) or not (is_register or all(map(are_even, cuts))):
            return None
        spacings = map(np.diff, self._levels(self.frame.rows) if is_register else cuts)
        levels = [np.arange(size) * each.mean() for size, each in zip(self.p.shape, spacings, strict=True)]
        places = np.stack(np.meshgrid(*levels, indexing="ij"), axis=-1).reshape(-1, len(cuts))
        return (places / np.hypot.reduce(self.p.projections, axis=1, initial=0))[np.argsort(self.classes)]

    def imitations(self, least: float = 0.0) -> Iterator[Gaussians]:
        """Mixtures, from sure to unsure, whose heaviest Gaussian at any place is that of the place's cell."""
        p, frame, rows = self.p, self.frame, self.frame.rows
        if len(self.classes) > MOST_IMITATED:
            return
        levels, indices = list(self._levels(rows)), np.unravel_index(rows.cells, p.shape)
        outward, mixing = frame.means_outward(rows.z), frame.mixing * frame.units
        means = np.stack(np.meshgrid(*levels, indexing="ij"), axis=-1).reshape(-1, len(levels))
        means -= frame.origin @ frame.mixing.T
        variances, costs = np.diagonal(mixing @ frame.floor @ mixing.T).copy(), np.zeros(p.shape)
        for axis, (places, index, edges) in enumerate(zip(levels, indices, p.boundaries, strict=True)):
            variances[axis] += np.average((outward[:, axis] - places[index]) ** 2, 0, rows.weights)
            variances[axis] = max(variances[axis], min(np.diff(places), default=0) ** 2 / 100)
            # These weights make each two neighbours cross exactly on their cut.
            steps = np.diff(places) * (edges[1:-1] - places[1:] / 2 - places[:-1] / 2) / variances[axis]
            costs.swapaxes(axis, -1)[...] += np.append(0, steps.cumsum())
        # Within the span of dependent projections, each is a Gaussian of fewer dimensions.
        covariance = np.linalg.inv(mixing.T / variances @ mixing)
        inward = means / variances @ mixing @ covariance
        costs = costs.ravel() + ((means - inward @ mixing.T) ** 2 / variances).sum(axis=1) / 2
        for temperature in TEMPERATURES[least <= TEMPERATURES]:
            weights = np.exp((costs.min() - costs) / temperature)
            if weights[rows.cells].min() > 1e-200:
                covariances = np.broadcast_to(temperature * covariance, (len(weights), *covariance.shape))
                yield Gaussians(weights.clip(1e-250) / weights.sum(), inward, covariances, self.classes)
