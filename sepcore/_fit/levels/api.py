"""`find_levels`: checks the input, chooses the axes, and cuts each in its valleys."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import replace
from numbers import Real
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from sepcore._base.checks import whole_number
from sepcore._base.limits import MAX_PROJECTIONS, check_limit
from sepcore._base.one_each import check_same_order
from sepcore._base.text import counted
from sepcore._fit.common.blas import one_blas_thread
from sepcore._fit.common.grids.grid import Grid, Limits
from sepcore._fit.common.grids.sample import Sample
from sepcore._fit.common.inputs import as_limits, rows_to_fit, unit_projections
from sepcore._fit.common.margins import placing
from sepcore._fit.common.progress import Report, reporting
from sepcore._fit.common.regions import split_by
from sepcore._fit.common.remembered import remembered
from sepcore._fit.common.valleys.search import FALSE_ALARM
from sepcore._fit.levels.axes import Axis, Scatter
from sepcore._fit.levels.borders import parted
from sepcore._fit.levels.clusters import OUTSIDE, Clusters
from sepcore._fit.levels.histograms import as_rows_seen, weights_and_bins
from sepcore._fit.levels.search import Search
from sepcore._fit.levels.tally import tally
from sepcore._kernels.mode import in_default_mode
from sepcore._model.partition import Partition
from sepcore._runner.rows import column_names

# The margin holds every row, unless that makes it less than this share of one that holds nearly all.
WORTH_EVERY_ROW = 0.25


@one_blas_thread()
@in_default_mode
def find_levels(
    X: Any,
    *,
    false_alarm: float = FALSE_ALARM,
    shape: int | Sequence[int] | None = None,
    projections: ArrayLike | None = None,
    max_projections: int | None = None,
    max_cells: int | None = None,
    sample_weight: ArrayLike | None = None,
    seed: int | None = 0,
    progress: bool | Report = False,
) -> Partition:
    """Find the levels of unlabelled rows: how many there are, the cuts between them, and the projections.

    Two levels are told apart by a valley in the density, and cut where their densities cross. Levels may
    differ in width and weight, and readings may be whole numbers, clipped or strewn with outliers.

    Parameters
    ----------
    X : array_like of shape (N, d)
        In any form that `fit` takes. It is read in blocks, and only its distinct rows are kept.
    false_alarm : float
        The share of single lumps that may be cut, at most 0.5. A larger one finds fainter valleys.
    shape : int or sequence of int, optional
        The number of levels along each projection. The clearest valleys are kept. If there are too few,
        the other cuts go where they leave the least spread, as in k-means. If one number is given and X
        shows that many clusters, they get as many projections as they need; ``(3,)`` insists on one.
    projections : array_like of shape (d,) or (n, d), optional
        Directions to use, all of them and no others.
    max_projections, max_cells : int, optional
        Hard limits. By default the partition grows as far as the rows show, to the caps that `fit` has.
    sample_weight : array_like of shape (N,), optional
        Whole weights count repeated rows, and others only say how rows compare. X may be the bins of a
        histogram, and these its counts, densities or rates, even with a background taken off.
    seed : int or None
        One seed gives one result, in whatever order the rows come. One feature needs no random numbers.
    progress : bool or callable
        As for `fit`.

    Returns
    -------
    Partition
        Each cell's label is its flat index, except that the cells of one cluster all take the index of the
        fullest. The outer boundaries are infinite. The projections are unit vectors whose largest weight is
        positive, so in one feature the levels count upwards.

    Examples
    --------
    >>> import numpy as np
    >>> rng = np.random.default_rng(0)
    >>> x = rng.normal(rng.choice([0, 1, 2, 4], 5000), 0.15)
    >>> p = find_levels(x)
    >>> p.shape, p.predict([0.1, 3.9]).tolist()
    ((4,), [0, 3])
    """
    check_same_order(X, sample_weight=sample_weight)
    source = rows_to_fit(X)
    n_features = source.shape[1]
    weights = None if sample_weight is None else as_rows_seen(*weights_and_bins(sample_weight, source))
    if not isinstance(false_alarm, Real) or not 0 < float(false_alarm) <= 0.5:
        raise ValueError(f"false_alarm is {false_alarm!r}; expected a share above 0 and at most 0.5")
    least = -math.log(false_alarm)
    directions = None if projections is None else unit_projections(projections, n_features)
    limits = as_limits(max_projections, max_cells, 1)
    sizes = None if shape is None else _as_shape(shape, directions, n_features, limits)
    rng = np.random.default_rng(None if seed is None else whole_number(seed, "seed", 0))

    with reporting(progress) as report:
        report(0.0, "merging equal rows")
        rows = tally(source, weights, int(rng.integers(2**63)), column_names(X))
        if sizes and max(sizes) > len(rows):
            distinct = counted(len(rows), "distinct value" if n_features == 1 else "distinct row")
            raise ValueError(f"shape asks for {max(sizes):,} levels, but X has only {distinct}")
        if directions is None and (n_features == 1 or len(rows) == 1):
            directions = np.eye(len(sizes or [1]), n_features)
        if directions is not None:
            grid = _along(directions, rows, least + math.log(len(directions)), sizes, limits, rng)
        else:
            scatter = Scatter(rows, least, rng)
            search = Search(scatter, sizes, replace(limits, axes=len(sizes)) if sizes else limits, rng)
            grid = _of_shape(search, sizes, report) if sizes else _of_clusters(search, report)
            if sizes and not np.iterable(shape) and limits.axes > 1:
                clusters = _of_clusters(Search(scatter, None, limits, rng), report, sizes[0])
                grid = clusters if _cut_through(grid, clusters, search.points) else grid
        partition = _finished(grid, rows, remembered(X, rows.points))
        report(1.0, "done")
        return partition


def _as_shape(shape: Any, directions: np.ndarray | None, n_features: int, limits: Limits) -> tuple[int, ...]:
    entries = list(shape) if np.iterable(shape) and not isinstance(shape, str) else [shape]
    check_limit(len(entries), MAX_PROJECTIONS, "projections")
    sizes = tuple(whole_number(size, "shape", 1) for size in entries)
    if directions is not None and len(sizes) != len(directions):
        raise ValueError(
            f"shape is {sizes}; expected {counted(len(directions), 'number')}, one per projection"
        )
    if directions is None and not 0 < len(sizes) <= n_features:
        features = counted(n_features, "feature")
        raise ValueError(f"shape is {sizes}; X has {features}, and each projection needs one")
    if math.prod(sizes) > limits.cells:
        raise ValueError(f"shape has {math.prod(sizes):,} cells, but max_cells is {limits.cells:,}")
    return sizes


def _along(
    directions: np.ndarray,
    rows: Sample,
    least: float,
    sizes: tuple[int, ...] | None,
    limits: Limits,
    rng: np.random.Generator,
) -> Grid:
    if (np.count_nonzero(directions, axis=1) == 1).all():
        axes = [Axis(direction, rows, least) for direction in directions]
    else:
        axes = list(map(Scatter(rows, least, rng).along, directions))
    cuts, most = [], limits.cells
    for at, axis in enumerate(axes):
        cuts.append(axis.cuts_for(sizes[at]) if sizes else axis.valleys(most - 1).cuts)
        most //= len(cuts[-1]) + 1
    return Grid(directions, tuple(cuts))


def _of_shape(search: Search, sizes: tuple[int, ...], report: Report) -> Grid:
    found = list(search.run(report).options)
    if len(found) < len(sizes):
        raise ValueError(f"shape is {sizes}, but X varies in only {counted(len(found), 'direction')}")
    directions = [found.pop([each.size for each in found].index(size)).axis.direction for size in sizes]
    cuts = (search.rows.along(each).cuts_for(size) for each, size in zip(directions, sizes, strict=True))
    return Grid(np.array(directions), tuple(cuts))


def _cut_through(slabs: Grid, grid: Grid, points: np.ndarray) -> bool:
    """Does the grid have as many clusters as there are slabs, which the slabs' one axis cannot part?"""
    labels = grid.cells(grid.project(points)) if grid.labels is None else grid.predict(points)
    clusters, cells = split_by(labels), slabs.cells(slabs.project(points))
    is_cut = any(np.bincount(cells[rows]).max() < (1 - OUTSIDE) * len(rows) for rows in clusters)
    return len(clusters) == slabs.n_cells and grid.n_axes > 1 and is_cut


def _of_clusters(search: Search, report: Report, told: int = 0) -> Grid:
    """The best grid if each of its cells holds one cluster. If not, one that is labelled by cluster."""
    choice, whole = search.run(report), Grid.uncut(np.eye(1, search.points.shape[1]))
    grid = choice.grid if choice.options else whole
    if search.rank < 2 or search.limits.cells == 1:
        return grid
    report(0.8, "looking for clusters")
    found = Clusters(search, grid)
    clusters = found.halved(found.search(), told)
    if found.are_cells(clusters):
        return grid
    return parted(found, clusters, choice.options) if len(clusters) > 1 else whole


def _finished(grid: Grid, rows: Sample, remembers: dict[str, Any]) -> Partition:
    flat = np.arange(grid.n_cells)
    oriented = replace(
        grid, labels=flat.reshape(grid.shape) if grid.labels is None else grid.labels
    ).oriented()
    projected = placing.project(rows.points, oriented.directions)
    if grid.labels is not None and oriented.labels is not None:
        counts = np.bincount(oriented.cells(projected), rows.weights, flat.size)
        for cells in split_by(oriented.labels.ravel()):
            flat[cells] = cells[counts[cells].argmax()]
    every, most = (placing.margins(oriented, rows, projected, exact) for exact in (True, False))
    margins = np.where(every >= WORTH_EVERY_ROW * most, every, most)
    return Partition(
        oriented.directions, placing.as_boundaries(oriented), flat.reshape(grid.shape), margins, **remembers
    )
