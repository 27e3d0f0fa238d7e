"""The classes along one projection."""

from __future__ import annotations

from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection, PolyCollection
from matplotlib.ticker import MaxNLocator

from sepcore._model.network import Network
from sepcore._model.partition import Partition
from sepcore.plot._marks import MOST_CUTS, VERBATIM, draw_cuts, draw_legend, name_cells, new_axes, tint
from sepcore.plot._scene import Scene

SIZE = (10, 5)

_CURVE_POINTS = 2000
_MOST_BINS = 500
# A peak lower than this share of the tallest is hard to see on a linear scale.
_FAINTEST = 0.02


def histogram(
    model: Partition | Network, X: Any = None, y: Any = None, *, projection: int = 0, ax: Axes | None = None
) -> Axes:
    """Draw each class's histogram along one projection, stacked, with the cuts and their margins.

    With one projection, each interval also shows its label, and a Network shows its outputs.

    Parameters
    ----------
    model : Partition or Network
    X : array-like of shape (N, d), optional
        The rows, in any form that `Partition.predict` takes.
    y : array-like of shape (N,), optional
        Their true labels. Without them, rows take the colour of the model's label.
    projection : int
        Which projection, counted from 0.
    ax : matplotlib.axes.Axes, optional
        Where to draw; by default, on a new figure.

    Returns
    -------
    matplotlib.axes.Axes

    Examples
    --------
    >>> import sepcore
    >>> X, y, p = sepcore.make_separable(5000, shape=6, seed=0)
    >>> ax = histogram(sepcore.build_network(p), X, y)
    >>> ax.figure.savefig("slabs.png")
    """
    scene = Scene(model, X, y)
    axis = scene.axis(projection)
    return draw_alone(new_axes(ax, SIZE), scene, axis)


def draw_alone(ax: Axes, scene: Scene, axis: int = 0) -> Axes:
    draw_histogram(ax, scene, axis)
    draw_legend(ax, scene)
    return ax


def draw_histogram(ax: Axes, scene: Scene, axis: int, title_length: int = 90) -> None:
    limits = scene.limits(axis)
    alone = len(scene.partition.shape) == 1
    curves = alone and scene.network is not None and max(scene.cell_class.size, len(scene.names)) <= MOST_CUTS
    tallest, least_peak = _draw_bars(ax, scene, axis, limits)
    share = 0.66 if curves else 0.9 if alone else 0.95
    # Bars that are stacked by true label need a linear scale. Others get one on which every level shows.
    if not scene.is_labelled and least_peak < _FAINTEST * tallest:
        ax.set_yscale("function", functions=(np.arcsinh, np.sinh))
        top, ticks = np.sinh(np.arcsinh(tallest) / share), [0, *10 ** np.arange(len(str(tallest)))]
    else:
        top, ticks = (
            max(1, tallest) / share,
            list(MaxNLocator(5, integer=True).tick_values(0, max(1, tallest))),
        )
    ax.set(xlim=limits, ylim=(0, top))
    ax.set_yticks([tick for tick in ticks if 0 <= tick <= tallest and tallest])
    if tallest:
        ax.set_ylabel("rows", y=share / 2)
    ax.set_xlabel(scene.title(axis, limits, title_length), **VERBATIM)
    draw_cuts(ax, scene, axis)
    if alone:
        edges, heights = scene.edges(axis, limits), np.array(ax.get_ylim())
        colours = tint(scene.colours[scene.cell_class], 0.15)
        ax.pcolorfast(edges, heights, colours[None], zorder=0)
        name_cells(ax, scene, scene.support_edges(axis, limits), heights, scene.cell_class[:, None])
    if curves:
        _draw_outputs(ax, scene, limits, bottom=0.71 if tallest else 0.04)


def _draw_bars(ax: Axes, scene: Scene, axis: int, limits: tuple[float, float]) -> tuple[int, int]:
    """Draw the stacked histograms. Returns the height of the tallest bar, and of the lowest class's peak."""
    z = scene.z[axis]
    if not len(z):
        return 0, 0
    edges = _bin_edges(z, limits, scene.partition.shape[axis])
    visible = (z >= limits[0]) & (z <= limits[1])
    bins = np.searchsorted(edges[1:-1], z[visible], side="right")
    keys, counts = np.unique(bins * len(scene.names) + scene.row_class[visible], return_counts=True)
    bins, classes = np.divmod(keys, len(scene.names))
    below = np.cumsum(counts) - counts
    bottom = below - below[np.searchsorted(bins, bins)]
    top, left, right = bottom + counts, edges[bins], edges[bins + 1]
    corners = np.array([[left, bottom], [left, top], [right, top], [right, bottom]]).transpose(2, 0, 1)
    bars = PolyCollection(
        list(corners), facecolors=scene.colours[classes], linewidths=0, antialiased=False, zorder=2
    )
    ax.add_collection(bars, autolim=False)
    peaks = np.zeros(len(scene.names), int)
    np.maximum.at(peaks, classes, counts)
    return int(top.max()), int(peaks[peaks > 0].min())


def _bin_edges(z: np.ndarray, limits: tuple[float, float], intervals: int) -> np.ndarray:
    """Equal bins. Quantised readings get a whole number of steps to a bin, or the bars would beat."""
    span = limits[1] - limits[0]
    width = span / min(_MOST_BINS, max(30, 10 * intervals, 2 * len(z) ** 0.5))
    levels = np.unique(z[:: max(1, len(z) // 20_000)])
    start = limits[0]
    if len(levels) > 1 and (step := np.diff(levels).min()) > span / (5 * _MOST_BINS):
        steps = (levels - levels[0]) / step
        if np.abs(steps - steps.round()).max() < 0.01 and step < span / 10:
            width = step * max(1, round(width / step))
            start = levels[0] - step / 2 - width * np.ceil((levels[0] - limits[0]) / width)
    return start + width * np.arange(np.ceil((limits[1] - start) / width) + 1)


def _draw_outputs(ax: Axes, scene: Scene, limits: tuple[float, float], bottom: float) -> None:
    """The network's outputs along its one projection, in a panel above the bars."""
    network, weights = scene.network, scene.partition.projections[0]
    assert network is not None
    z = np.linspace(*limits, _CURVE_POINTS)
    # The network sees a row only through its projection, so one feature is enough to set that.
    feature = np.abs(weights).argmax()
    rows = np.zeros((len(z), len(weights)))
    rows[:, feature] = z / weights[feature]
    outputs = network(rows).T
    colours = scene.colours[: len(outputs)] if network.codes is None else "0.25"
    panel = ax.inset_axes((0, bottom, 1, 0.93 - bottom), sharex=ax, frame_on=False)
    curves = [np.column_stack([z, output]) for output in outputs]
    panel.add_collection(LineCollection(curves, colors=colours, linewidths=1.3), autolim=False)
    low, high = min(0.0, outputs.min()), max(1.0 if network.codes is None else 0.0, outputs.max())
    padding = 0.04 * (high - low) or 1.0
    panel.set(ylim=(low - padding, high + padding), ylabel="output")
    panel.yaxis.set_major_locator(MaxNLocator(3, steps=[1, 2, 5, 10]))
    panel.xaxis.set_visible(False)
