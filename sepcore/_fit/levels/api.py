"""`find_levels`: checks the input, chooses the axes, and cuts each in its valleys."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from sepcore._base.checks import whole_number
from sepcore._base.limits import MAX_PROJECTIONS, check_limit
from sepcore._base.one_each import one_weight_each
from sepcore._base.text import counted
from sepcore._fit.common.blas import one_blas_thread
from sepcore._fit.common.grids.grid import Grid, Limits
from sepcore._fit.common.grids.sample import Sample
from sepcore._fit.common.inputs import as_limits, rows_to_fit, unit_projections
from sepcore._fit.common.margins import placing
from sepcore._fit.common.progress import Report, as_report
from sepcore._fit.common.valleys.axes import Axis, Scatter
from sepcore._fit.common.valleys.tally import tally
from sepcore._fit.levels.search import Search
from sepcore._kernels.mode import in_default_mode
from sepcore._model.features import as_feature_names
from sepcore._model.partition import Partition
from sepcore._runner.rows import column_names

# The margin holds every row, unless that makes it less than this share of one that holds nearly all.
WORTH_EVERY_ROW = 0.25


@one_blas_thread()
@in_default_mode
def find_levels(
    X: Any,
    *,
    shape: int | Sequence[int] | None = None,
    projections: ArrayLike | None = None,
    max_projections: int = 2,
    max_cells: int = 4096,
    sample_weight: ArrayLike | None = None,
    seed: int | None = 0,
    progress: bool | Report = False,
) -> Partition:
    """Find the levels of unlabelled rows: how many there are, the cuts between them, and the projections.

    Cuts lie in the valleys of the density, and each needs evidence: one lump of any form is cut in fewer
    than one sample of 100. Levels may differ in width and weight, and readings may be whole numbers, clipped
    or strewn with outliers.

    Parameters
    ----------
    X : array_like of shape (N, d)
        In any form that `fit` takes. It is read in blocks, and only its distinct rows are kept.
    shape : int or sequence of int, optional
        The number of levels along each projection. The clearest valleys are kept. If there are too few,
        the other cuts go where they leave the least spread, as in k-means.
    projections : array_like of shape (d,) or (n, d), optional
        Directions to use, all of them and no others.
    max_projections : int
        The most directions to search for, if `shape` does not say.
    max_cells : int
        The most cells that the partition may have.
    sample_weight : array_like of shape (N,), optional
        Whole weights count repeated rows, so X may be the values of a histogram and these its counts.
        Other weights only say how rows compare.
    seed : int or None
        One seed gives one result, in whatever order the rows come. One feature needs no random numbers.
    progress : bool or callable
        As for `fit`.

    Returns
    -------
    Partition
        Each cell's label is its flat index, and the outer boundaries are infinite. The projections are unit
        vectors whose largest weight is positive, so in one feature the levels count upwards.

    Examples
    --------
    >>> import numpy as np
    >>> rng = np.random.default_rng(0)
    >>> x = rng.normal(rng.choice([0, 1, 2, 4], 5000), 0.15)
    >>> p = find_levels(x)
    >>> p.shape, p.predict([0.1, 3.9]).tolist()
    ((4,), [0, 3])
    """
    source = rows_to_fit(X)
    n_rows, n_features = source.shape
    names = as_feature_names(column_names(X), n_features)
    weights = (
        None if sample_weight is None else one_weight_each(sample_weight, "sample_weight", n_rows, "row of X")
    )
    directions = None if projections is None else unit_projections(projections, n_features)
    limits = as_limits(max_projections, max_cells, 1)
    sizes = None if shape is None else _as_shape(shape, directions, n_features, limits)
    rng = np.random.default_rng(None if seed is None else whole_number(seed, "seed", 0))
    report = as_report(progress)

    report(0.0, "merging equal rows")
    rows = tally(source, weights, rng)
    if sizes and max(sizes) > len(rows):
        distinct = counted(len(rows), "distinct value" if n_features == 1 else "distinct row")
        raise ValueError(f"shape asks for {max(sizes):,} levels, but X has only {distinct}")
    if directions is None and (n_features == 1 or len(rows) == 1):
        directions = np.eye(len(sizes or [1]), n_features)
    if directions is None:
        grid = _in_any_direction(Scatter(rows, rng), sizes, limits, rng, report)
    else:
        grid = _along(directions, rows, sizes, limits, rng)
    partition = _finished(grid, rows, names)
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
    sizes: tuple[int, ...] | None,
    limits: Limits,
    rng: np.random.Generator,
) -> Grid:
    if (np.count_nonzero(directions, axis=1) == 1).all():
        axes = [Axis(direction, rows) for direction in directions]
    else:
        axes = list(map(Scatter(rows, rng).along, directions))
    return _cut(axes, sizes, limits, only_new=False)


def _in_any_direction(
    rows: Scatter, sizes: tuple[int, ...] | None, limits: Limits, rng: np.random.Generator, report: Report
) -> Grid:
    choice = Search(rows, sizes, Limits(len(sizes) if sizes else limits.axes, limits.cells), rng).run(report)
    if sizes and len(choice.options) < len(sizes):
        raise ValueError(
            f"shape is {sizes}, but X varies in only {counted(len(choice.options), 'direction')}"
        )
    report(0.9, "placing the cuts")
    axes = [rows.along(option.axis.direction) for option in choice.options]
    grid = _cut(axes, sizes and tuple(sizes[place] for place in choice.places), limits, only_new=True)
    if not sizes and grid.n_cells == 1:
        return Grid.uncut(np.eye(1, rows.rows.n_features))
    # Axes follow the features that lead them, as far as a given shape leaves their order open.
    order = list(np.argsort(np.abs(grid.directions).argmax(axis=1), kind="stable"))
    if sizes:
        order = [order.pop([grid.shape[axis] for axis in order].index(size)) for size in sizes]
    order = [axis for axis in order if sizes or len(grid.cuts[axis])]
    return Grid(grid.directions[order], tuple(grid.cuts[axis] for axis in order))


def _cut(axes: list[Axis], sizes: tuple[int, ...] | None, limits: Limits, only_new: bool) -> Grid:
    """With `only_new`, an axis leaves out the valleys that earlier axes have dealt with."""
    done: list[tuple[np.ndarray, np.ndarray]] = []
    room = limits.cells
    for at, axis in enumerate(axes):
        if sizes:
            cuts = axis.cuts(axis.valleys(sizes[at] - 1, doubtful_too=True), sizes[at])
        else:
            cuts = axis.cuts(axis.adding_to(done if only_new else [], axis.valleys(room - 1)))
        done.append((axis.direction, cuts))
        room //= len(cuts) + 1
    return Grid(np.array([direction for direction, _ in done]), tuple(cuts for _, cuts in done))


def _finished(grid: Grid, rows: Sample, names: tuple[str, ...] | None) -> Partition:
    labels = np.arange(grid.n_cells).reshape(grid.shape)
    grid = Grid(grid.directions, grid.cuts, labels).oriented()
    projected = placing.project(rows.points, grid.directions)
    every, most = (placing.margins(grid, rows, projected, exact) for exact in (True, False))
    margins = np.where(every >= WORTH_EVERY_ROW * most, every, most)
    return Partition(grid.directions, placing.as_boundaries(grid), labels, margins, feature_names=names)
