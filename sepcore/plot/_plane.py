"""The plane of a model's two features: its regions, and the rows on them."""

from __future__ import annotations

from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection
from matplotlib.colors import to_rgba
from scipy.ndimage import distance_transform_edt

from sepcore._base.text import counted, printable, shortened
from sepcore._model.base import Model, class_positions_of, classifier_of, feature_count, rows_for
from sepcore._model.mixture import Mixture
from sepcore._model.partition import Partition
from sepcore.plot._marks import CUT, MARGIN, VERBATIM, draw_legend, draw_rows, new_axes, tint, write_name
from sepcore.plot._scene import Colouring, Scene, padded

SIZE = (9, 7)

# The regions are found by asking the model at this many points along each side.
_PIXELS = 900
# Names are placed on a grid this many times coarser.
_NAME_STEP = 6
# Rows of one class beyond this many only cover each other. A rare class keeps all of its own.
_MOST_DOTS = 20_000


def plane(model: Model, X: Any = None, y: Any = None, *, no_call: Any = None, ax: Axes | None = None) -> Axes:
    """Draw a model of two features in their plane: the region of each label, with the rows on it.

    The axes carry the features' names and units. The model may have any number of projections.

    Parameters
    ----------
    model : Partition, Network or Mixture
        A network is drawn as its partition.
    X, y, ax
        As for `histogram`.
    no_call : array-like of bool, shape (N,), optional
        Rows to mark as left uncalled, such as ``~partition.contains(X)``.

    Returns
    -------
    matplotlib.axes.Axes

    Examples
    --------
    >>> import sepcore
    >>> m = sepcore.Mixture([[0, 0], [3, 0], [0, 3]], 1.0, list("ABC"), feature_names=["i", "q"])
    >>> plane(m).get_xlabel()
    'i'
    """
    model = classifier_of(model)
    if (count := feature_count(model)) != 2:
        raise ValueError(f"the model has {counted(count, 'feature')}; expected 2, which span the plane")
    colouring = Colouring(model, X, y, no_call)
    rows = rows_for(model, colouring.X)
    points = rows.read(0, rows.shape[0]).astype(np.float64)
    view = _view(model, points, colouring.row_class)
    ax = new_axes(ax, SIZE)
    ax.set(xlim=view[0], ylim=view[1])
    regions, margins = _draw_regions(ax, model, colouring, view)
    x_all, y_all = points.T
    visible: Any = ((points >= view[:, 0]) & (points <= view[:, 1])).all(axis=1)
    mistakes = draw_rows(ax, colouring, x_all, y_all, shown=_thinned(colouring.row_class, visible))
    _name_regions(ax, colouring, regions, view, points[visible])
    names, units = model.feature_names or ("x1", "x2"), model.units or (None, None)
    for axis, name, unit in zip((ax.xaxis, ax.yaxis), names, units, strict=True):
        axis.set_label_text(shortened(printable(f"{name} ({unit})" if unit else name)), **VERBATIM)
    if not visible.all():
        ax.set_title(f"{np.count_nonzero(~visible):,} far out, not shown", loc="right", fontsize=9)
    draw_legend(ax, colouring, mistakes, guides=["cut", "margin"] if margins else ["cut"])
    return ax


def _view(model: Model, points: np.ndarray, row_class: np.ndarray) -> np.ndarray:
    """Each feature's limits: every class's rows, without the far outliers that would squeeze the rest."""
    if not len(points):
        points = _landmarks(model)
        return np.array([padded(column.min(), column.max()) for column in points.T])
    groups = np.split(points[np.argsort(row_class)], np.cumsum(np.bincount(row_class))[:-1])
    # A lone row may be a glitch in an outer cell, so it does not stand for a class.
    medians = [np.median(group, axis=0) for group in groups if len(group) > 2]
    core = np.vstack([np.quantile(points, [0.002, 0.998], axis=0, method="nearest"), *medians])
    low, high = core.min(axis=0), core.max(axis=0)
    near = (points >= low - (high - low) / 2) & (points <= high + (high - low) / 2)
    return np.array([padded(x[kept].min(), x[kept].max()) for x, kept in zip(points.T, near.T, strict=True)])


def _landmarks(model: Any) -> np.ndarray:
    """With no rows to show, points around the training range, or else around the means or the cuts."""
    if model.feature_range is not None:
        return model.feature_range.T
    if isinstance(model, Mixture):
        reach = 4 * np.sqrt(np.diagonal(model.covariances, axis1=1, axis2=2))
        low, high = (model.means - reach).min(axis=0), (model.means + reach).max(axis=0)
    else:
        scene = Scene(model, None, None)
        low, high = np.transpose([scene.limits(axis) for axis in range(len(model.shape))])
    inverse = np.eye(2) if model.projections is None else np.linalg.pinv(model.projections)
    centre, half = inverse @ (low + high) / 2, np.abs(inverse) @ (high - low) / 2
    return np.array([centre - half, centre + half])


def _draw_regions(ax: Axes, model: Model, colouring: Colouring, view: np.ndarray) -> tuple[np.ndarray, bool]:
    """Returns the class at each pixel, by row and column, and whether any margin is wide enough to see."""
    xs, ys = (np.linspace(low, high, 2 * _PIXELS + 1) for low, high in view)
    centres = np.stack(np.meshgrid(xs[1::2], ys[1::2]), axis=-1).reshape(-1, 2)
    regions = class_positions_of(model, centres).reshape(_PIXELS, _PIXELS)
    image = tint(colouring.colours, 0.16).astype(np.float32)[regions]
    margins = False
    if isinstance(model, Partition):
        pixel = np.abs(model.projections) @ np.ptp(view, axis=1) / _PIXELS
        if margins := bool((model.margin > pixel).any()):
            *grey, alpha = to_rgba(MARGIN["facecolor"], MARGIN["alpha"])
            outside = ~model.contains(centres).reshape(regions.shape)
            image[outside] = (1 - alpha) * image[outside] + alpha * np.array(grey)
    ax.imshow(image, extent=(*view[0], *view[1]), origin="lower", aspect="auto", zorder=0)
    # Each pair of unlike neighbours gets the side that they share.
    sides = []
    for axis in (0, 1):
        row, column = np.nonzero(np.diff(regions, axis=axis))
        start = [xs[2 * (column + axis)], ys[2 * (row + 1 - axis)]]
        sides.append(np.transpose([start, [xs[2 * (column + 1)], ys[2 * (row + 1)]]], (2, 0, 1)))
    ax.add_collection(LineCollection(list(np.concatenate(sides)), zorder=3, **CUT), autolim=False)
    return regions, margins


def _thinned(row_class: np.ndarray, visible: np.ndarray) -> np.ndarray:
    chance = _MOST_DOTS / np.bincount(row_class)[row_class]
    return visible & (np.random.default_rng(0).random(len(chance)) < chance)


def _name_regions(
    ax: Axes, colouring: Colouring, regions: np.ndarray, view: np.ndarray, points: np.ndarray
) -> None:
    """Write each class's name in its region, where it covers the fewest rows, if there is room."""
    coarse = regions[_NAME_STEP // 2 :: _NAME_STEP, _NAME_STEP // 2 :: _NAME_STEP]
    side = len(coarse)
    inner = np.zeros((side, side), bool)
    middle = coarse[1:-1, 1:-1]
    inner[1:-1, 1:-1] = (middle == coarse[2:, 1:-1]) & (middle == coarse[1:-1, 2:])
    occupied = np.histogram2d(points[:, 1], points[:, 0], side, view[::-1])[0] > 0
    depth = distance_transform_edt(inner)
    room = distance_transform_edt(inner & ~occupied) + depth / 4
    points_per_step = min(ax.get_window_extent().size) * 72 / ax.figure.dpi / side
    for position in np.unique(coarse):
        name = colouring.names[position]
        row, column = np.unravel_index(np.argmax(np.where(coarse == position, room, -1)), room.shape)
        if depth[row, column] * points_per_step > max(5, 2 * len(name)):
            place = view[:, 0] + np.ptp(view, axis=1) * (np.array([column, row]) + 0.5) / side
            write_name(ax, name, place, va="center", fontsize=10)
