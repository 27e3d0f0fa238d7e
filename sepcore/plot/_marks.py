"""Marks that several plots share: cuts, margins, the names of cells, and the legend."""

from __future__ import annotations

from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection, PolyCollection
from matplotlib.lines import Line2D
from matplotlib.patches import Patch
from matplotlib.patheffects import withStroke

from sepcore.plot._scene import Scene

# Users' text is drawn as it is: two dollar signs do not start a formula.
VERBATIM: dict[str, Any] = {"parse_math": False, "usetex": False}
CUT: dict[str, Any] = {"color": "0.15", "linewidth": 0.7}
MARGIN: dict[str, Any] = {"facecolor": "0.35", "alpha": 0.2, "linewidth": 0}
MISTAKE: dict[str, Any] = {
    "marker": "x",
    "color": "black",
    "markersize": 3.5,
    "markeredgewidth": 0.6,
    "linestyle": "",
}

MOST_CUTS = 150
_MOST_NAMES = 400
_LEGEND_CLASSES = 40
_LEGEND_ROWS = 24


def new_axes(ax: Axes | None, size: tuple[float, float]) -> Axes:
    if ax is not None:
        return ax
    import matplotlib.pyplot as plt

    return plt.figure(figsize=size, layout="constrained").add_subplot()


def tint(colours: np.ndarray, strength: float) -> np.ndarray:
    return 1 - strength * (1 - colours)


def draw_cuts(ax: Axes, scene: Scene, axis: int, vertical: bool = True) -> None:
    """A line at each boundary, on a band as wide as the margin. Too many would blacken the plot."""
    boundaries, margin = scene.partition.boundaries[axis], scene.partition.margin[axis]
    cuts = boundaries[np.isfinite(boundaries)]
    if scene.partition.shape[axis] > MOST_CUTS:
        return
    order = slice(None, None, 1 if vertical else -1)
    transform = ax.get_xaxis_transform() if vertical else ax.get_yaxis_transform()
    lines = [np.array([(cut, 0), (cut, 1)])[:, order] for cut in cuts]
    bands = [
        np.array([(cut - margin, 0), (cut - margin, 1), (cut + margin, 1), (cut + margin, 0)])[:, order]
        for cut in cuts
    ]
    ax.add_collection(PolyCollection(bands, transform=transform, zorder=1.5, **MARGIN), autolim=False)
    ax.add_collection(LineCollection(lines, transform=transform, zorder=3, **CUT), autolim=False)


def name_cells(ax: Axes, scene: Scene, x_edges: np.ndarray, y_edges: np.ndarray, classes: np.ndarray) -> None:
    """Write each cell's class at its top, where there is room. A class of -1 has no name."""
    if classes.size > _MOST_NAMES:
        return
    points = np.array(ax.get_window_extent().size) * 72 / ax.figure.dpi
    widths = np.diff(x_edges) / np.ptp(ax.get_xlim()) * points[0]
    heights = np.diff(y_edges) / np.ptp(ax.get_ylim()) * points[1]
    for (column, row), position in np.ndenumerate(classes):
        name = scene.names[position]
        if position >= 0 and widths[column] > 5 * len(name) + 2 and heights[row] > 10:
            ax.annotate(
                name,
                ((x_edges[column] + x_edges[column + 1]) / 2, y_edges[row + 1]),
                xytext=(0, -3),
                textcoords="offset points",
                ha="center",
                va="top",
                fontsize=8,
                zorder=5,
                annotation_clip=False,
                path_effects=[withStroke(linewidth=2, foreground="white")],
                **VERBATIM,
            )


def draw_legend(ax: Axes, scene: Scene, mistakes: bool = False, inside: bool = False) -> None:
    handles: list[Any] = [Patch(facecolor=colour) for colour in scene.colours[:_LEGEND_CLASSES]]
    names = scene.names[:_LEGEND_CLASSES]
    if len(scene.names) > _LEGEND_CLASSES:
        handles.append(Patch(facecolor="none"))
        names.append(f"{len(scene.names) - _LEGEND_CLASSES:,} more")
    if min(scene.partition.shape) <= MOST_CUTS:
        handles += [Line2D([], [], **CUT), Patch(**MARGIN)]
        names += ["cut", "margin"]
    if mistakes:
        handles.append(Line2D([], [], **MISTAKE))
        names.append("wrong label")
    legend = ax.legend(
        handles,
        ["class"] * len(handles),  # The real names follow: Matplotlib drops one that starts with "_".
        loc="upper right" if inside else "upper left",
        bbox_to_anchor=(1, 1) if inside else (1.01, 1),
        ncols=-(-len(handles) // _LEGEND_ROWS),
        fontsize=9,
        frameon=False,
        borderaxespad=0,
        labelspacing=0.3,
        handlelength=1.2,
    )
    for text, name in zip(legend.get_texts(), names, strict=True):
        text.set(text=name, **VERBATIM)
