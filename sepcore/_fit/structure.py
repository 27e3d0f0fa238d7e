"""The best grid that the rows themselves support: searched for on a sample, finished on all of them."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from sepcore._fit.cuts import at_fewest_errors, cost, recut_all
from sepcore._fit.evidence import errors_are_strays, has_gaps, is_settled, n_parameters
from sepcore._fit.exact import FEW_ROWS, simplest_exact
from sepcore._fit.frames import whitening
from sepcore._fit.grid import Grid, Limits, prune
from sepcore._fit.margin import away_from_cuts, centred, separate, widen
from sepcore._fit.polish import polish
from sepcore._fit.progress import Report
from sepcore._fit.sample import Sample, group_means, unit
from sepcore._fit.search import Search, along_features

# An exact grid without gaps is believed once it has this many rows for each fitted number.
ROWS_PER_PARAMETER = 40
NEARLY_EXACT = 0.02


def find_structure(
    rows: Sample, sample: Sample, limits: Limits, rng: np.random.Generator, report: Report
) -> tuple[Grid, bool]:
    """A labelled grid of the standardised `rows`, and whether it is beyond doubt."""
    # The search may overshoot a tight limit, since the best few cuts show only among all that are there.
    roomy = Limits(limits.axes, max(limits.cells, 256), limits.fixed)
    if limits.fixed:
        grid = _finished(along_features(rows, roomy), rows, limits)
    else:
        matrix = whitening(sample)
        white = sample.at(sample.points @ matrix)
        search = Search(white, roomy, rng)
        grid = search.run(unit(np.linalg.pinv(matrix).T), lambda done: report(0.1 + 0.4 * done, "searching"))
        grid = _finished(grid, white, limits)
        if len(rows) > len(sample) and grid.n_axes and (errors := grid.before(matrix).errors(rows)):
            report(0.5, "refining on more rows")
            # Only a grid that may yet be exact has anything to learn from every single row.
            more = rows if errors < NEARLY_EXACT * rows.total else rows.head(8 * len(sample))
            grid = _on_more_rows(grid, more.at(more.points @ matrix), roomy, limits)
        grid = grid.before(matrix)

    exact = grid.errors(rows) == 0
    # One feature leaves no direction to overfit, so there a simple separation need not be smaller to count.
    most_cells = grid.n_cells - (rows.n_features > 1) if exact else limits.cells
    if most_cells >= rows.n_classes:
        simple = simplest_exact(rows, _plain_directions(grid, sample, rng), replace(limits, cells=most_cells))
        if simple is not None:
            return simple, True
    if exact and grid.n_cells == rows.n_classes > 3:
        # Luck can part two or three classes, but hardly more with a single cell each.
        return grid, True
    if exact:
        return grid, has_gaps(grid, sample) or rows.total >= ROWS_PER_PARAMETER * n_parameters(grid, rows)
    return grid, len(sample) >= 1000 and is_settled(grid, sample) and errors_are_strays(grid, sample)


def _plain_directions(grid: Grid, sample: Sample, rng: np.random.Generator) -> np.ndarray:
    """Those found and the features; and others, where there are too few of them to part rows by luck."""
    directions = [grid.directions, np.eye(sample.n_features)]
    if len(sample) <= max(FEW_ROWS, 2 * sample.n_classes) or len(sample) >= 10 * sample.n_features:
        means = group_means(sample.labels, sample.n_classes, sample.weights, sample.points)
        directions.append(np.linalg.svd(means - means.mean(axis=0), full_matrices=False)[2][:1])
    if 1 < sample.n_features <= 3 and len(sample) > FEW_ROWS:
        directions.append(unit(rng.standard_normal((256, sample.n_features))))
    return np.vstack(directions)


def _on_more_rows(grid: Grid, rows: Sample, roomy: Limits, limits: Limits) -> Grid:
    trial = _finished(recut_all(polish(grid, rows), rows, roomy), rows, limits)
    return min(grid.labelled(rows), trial, key=lambda option: cost(option, rows))


def _finished(grid: Grid, sample: Sample, limits: Limits) -> Grid:
    """Drop the cuts that decide nothing, and set the others in the gaps that are there."""
    grid = prune(grid, sample, limits.cells)
    if limits.fixed or sample.n_features == 1:
        for _ in range(min(sample.n_features, 3)):
            grid = prune(at_fewest_errors(grid, sample), sample, limits.cells)
    if limits.fixed:
        return grid
    grid = grid.without_idle_axes()
    errors = grid.errors(sample)
    if errors < NEARLY_EXACT * sample.total:
        # A row just across two cuts at once may have the right label in the wrong cell, and would hold both.
        trial = separate(grid, away_from_cuts(grid, sample)) if grid.n_axes > 1 else grid
        trial = prune(separate(trial, sample), sample, limits.cells).without_idle_axes()
        if trial.errors(sample) == 0:
            return trial
    if errors and has_gaps(grid, sample):
        return widen(centred(grid, sample.points, reach=4), sample.points, np.ones(sample.n_features))
    return grid
