"""The cells along two projections, and every pair of projections."""

from __future__ import annotations

from typing import Any

import numpy as np
from matplotlib.axes import Axes

from sepcore._model.network import Network
from sepcore._model.partition import Partition
from sepcore.plot._histogram import draw_histogram
from sepcore.plot._marks import VERBATIM, draw_cuts, draw_legend, draw_rows, name_cells, new_axes, tint
from sepcore.plot._scene import Scene

SIZE = (8.5, 7)

_MOST_DOTS = 20_000
_PIXELS = 400


def cells(
    model: Partition | Network,
    X: Any = None,
    y: Any = None,
    *,
    projections: tuple[int, int] = (0, 1),
    ax: Axes | None = None,
) -> Axes:
    """Draw the cells along two projections, each in the colour of its label, with the data on them.

    If the model has further projections, a cell whose label depends on them stays white. Beyond 20,000 rows,
    each pixel takes the colour of its commonest class, deeper where it holds more rows.

    Parameters
    ----------
    model : Partition or Network
        With at least two projections.
    X, y, ax
        As for `histogram`.
    projections : (int, int)
        The horizontal and the vertical projection, counted from 0.

    Returns
    -------
    matplotlib.axes.Axes

    Examples
    --------
    >>> import sepcore
    >>> X, y, p = sepcore.make_separable(5000, shape=(4, 4), seed=0)
    >>> cells(p, X, y).figure.savefig("cells.png")
    """
    scene = Scene(model, X, y)
    across, up = map(scene.axis, projections)
    if across == up:
        raise ValueError(f"projections is {projections}; expected two different ones")
    return draw_alone(new_axes(ax, SIZE), scene, across, up)


def draw_alone(ax: Axes, scene: Scene, across: int = 0, up: int = 1) -> Axes:
    draw_legend(ax, scene, mistakes=_draw_cells(ax, scene, across, up))
    return ax


def pairs(model: Partition | Network, X: Any = None, y: Any = None, *, ax: Axes | None = None) -> Axes:
    """Draw the cells of every pair of projections, with each projection's histogram on the diagonal.

    Parameters
    ----------
    model : Partition or Network
    X, y, ax
        As for `histogram`.

    Returns
    -------
    matplotlib.axes.Axes
        The frame that was filled. The panels are its `child_axes`, row by row.

    Examples
    --------
    >>> import sepcore
    >>> X, y, p = sepcore.make_separable(5000, shape=(3, 2, 2), n_features=3, seed=0)
    >>> len(pairs(p, X, y).child_axes)
    6
    """
    scene = Scene(model, X, y)
    return draw_pairs(new_axes(ax, pairs_size(len(scene.partition.shape))), scene)


def draw_pairs(ax: Axes, scene: Scene) -> Axes:
    count = len(scene.partition.shape)
    ax.set_axis_off()
    side, mistakes = 1 / count, False
    for up in range(count):
        for across in range(up + 1):
            panel = ax.inset_axes((across * side, 1 - (up + 0.92) * side, 0.92 * side, 0.92 * side))
            if across == up:
                draw_histogram(panel, scene, up, title_length=42)
                panel.set(yticks=[], ylabel="")
            else:
                mistakes |= _draw_cells(panel, scene, across, up, title_length=42)
            _label_outer_sides(panel, left=across == 0, bottom=up == count - 1)
    draw_legend(ax, scene, mistakes, inside=count > 1)
    return ax


def pairs_size(count: int) -> tuple[float, float]:
    side = min(20, 3.2 * max(2, count))
    return side, side


def _label_outer_sides(panel: Axes, left: bool, bottom: bool) -> None:
    panel.tick_params(labelsize=8, labelleft=left, labelbottom=bottom)
    for axis, shown in ((panel.xaxis, bottom), (panel.yaxis, left)):
        axis.label.set(fontsize=8, visible=shown)
        axis.get_offset_text().set(fontsize=8, visible=shown)


def _draw_cells(ax: Axes, scene: Scene, across: int, up: int, title_length: int = 70) -> bool:
    """Draw one pair, and return whether wrong labels are marked on it."""
    x_limits, y_limits = scene.limits(across), scene.limits(up)
    x_edges, y_edges = scene.edges(across, x_limits), scene.edges(up, y_limits)
    behind = np.moveaxis(scene.cell_class, (across, up), (0, 1)).reshape(
        len(x_edges) - 1, len(y_edges) - 1, -1
    )
    classes = np.where((behind == behind[..., :1]).all(axis=2), behind[..., 0], -1)
    colours = np.vstack([tint(scene.colours, 0.2), np.ones(3)])
    ax.pcolorfast(x_edges, y_edges, colours[classes.T], zorder=0)
    x, y = scene.z[across], scene.z[up]
    if len(x) > _MOST_DOTS:
        image = _density_image(scene, x, y, x_limits, y_limits)
        extent = (*x_limits, *y_limits)
        ax.imshow(image, extent=extent, origin="lower", aspect="auto", interpolation="nearest", zorder=2)
    marked = draw_rows(ax, scene, x, y, scene.no_call | (len(x) <= _MOST_DOTS), title_length / 70)
    ax.set(xlim=x_limits, ylim=y_limits)
    ax.set_xlabel(scene.title(across, x_limits, title_length), **VERBATIM)
    ax.set_ylabel(scene.title(up, y_limits, title_length), **VERBATIM)
    draw_cuts(ax, scene, across)
    draw_cuts(ax, scene, up, vertical=False)
    name_cells(ax, scene, scene.support_edges(across, x_limits), scene.support_edges(up, y_limits), classes)
    return marked


def _density_image(
    scene: Scene, x: np.ndarray, y: np.ndarray, x_limits: tuple[float, float], y_limits: tuple[float, float]
) -> np.ndarray:
    """RGBA pixels: the colour of each one's commonest class, more opaque the more rows it holds."""
    column, row = (
        np.floor((z - low) / (high - low) * _PIXELS) for z, (low, high) in ((x, x_limits), (y, y_limits))
    )
    visible = (column >= 0) & (column < _PIXELS) & (row >= 0) & (row < _PIXELS)
    pixels = (row[visible] * _PIXELS + column[visible]).astype(np.intp)
    keys, counts = np.unique(pixels * len(scene.names) + scene.row_class[visible], return_counts=True)
    pixel, position = np.divmod(keys, len(scene.names))
    # Ties go to a random class: the first or last would seem to fill every sparse region.
    order = np.lexsort((counts + np.random.default_rng(0).random(len(keys)), pixel))
    commonest = order[np.append(np.diff(pixel[order]) > 0, True)]
    depth = np.log1p(np.bincount(pixels, minlength=_PIXELS**2))
    image = np.zeros((_PIXELS**2, 4))
    image[pixel[commonest], :3] = scene.colours[position[commonest]]
    image[:, 3] = np.where(depth > 0, 0.45 + 0.55 * depth / depth.max(), 0)
    return image.reshape(_PIXELS, _PIXELS, 4)
