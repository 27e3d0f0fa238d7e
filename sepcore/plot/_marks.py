"""Marks that several plots share: cuts, margins, the names of cells, and the legend."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection, PolyCollection
from matplotlib.lines import Line2D
from matplotlib.patches import Patch
from matplotlib.patheffects import withStroke

from sepcore.plot._scene import Colouring, Scene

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

NO_CALL: dict[str, Any] = {
    "marker": "o",
    "color": "black",
    "markerfacecolor": "none",
    "markersize": 4,
    "markeredgewidth": 0.6,
    "linestyle": "",
}

MOST_CUTS = 150
_MOST_MISTAKES = 500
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
            write_name(ax, name, ((x_edges[column] + x_edges[column + 1]) / 2, y_edges[row + 1]))


def write_name(ax: Axes, name: str, place: Any, va: str = "top", fontsize: float = 8) -> None:
    ax.annotate(
        name,
        place,
        xytext=(0, -3 if va == "top" else 0),
        textcoords="offset points",
        ha="center",
        va=va,
        fontsize=fontsize,
        zorder=5,
        annotation_clip=False,
        path_effects=[withStroke(linewidth=2, foreground="white")],
        **VERBATIM,
    )


def draw_rows(
    ax: Axes, scene: Colouring, x: np.ndarray, y: np.ndarray, shown: np.ndarray, scale: float = 1
) -> bool:
    """A dot or a ring for each row that is `shown`. Returns whether wrong labels are marked."""
    # Shuffled, so that no class hides another just by coming last in the file.
    dots = np.random.default_rng(0).permutation(np.flatnonzero(shown & ~scene.no_call))
    if len(dots):
        size = np.clip(600 / len(dots) ** 0.5 * scale, 5 * scale, 22)
        colours = scene.colours[scene.row_class[dots]]
        ax.scatter(x[dots], y[dots], size, colours, linewidths=0, zorder=2, rasterized=len(dots) > 2000)
    if marked := 0 < np.count_nonzero(scene.wrong) <= _MOST_MISTAKES:
        ax.plot(x[scene.wrong], y[scene.wrong], zorder=4, **MISTAKE)
    if (rings := shown & scene.no_call).any():
        ax.plot(x[rings], y[rings], zorder=4, rasterized=np.count_nonzero(rings) > 2000, **NO_CALL)
    return bool(marked)


def draw_legend(
    ax: Axes,
    scene: Colouring,
    mistakes: bool = False,
    inside: bool = False,
    guides: Sequence[str] = ("cut", "margin"),
) -> None:
    count = len(scene.names) - bool(scene.no_call.any())
    names = scene.names[: min(count, _LEGEND_CLASSES)]
    handles: list[Any] = [Patch(facecolor=colour) for colour in scene.colours[: len(names)]]
    if count > _LEGEND_CLASSES:
        handles.append(Patch(facecolor="none"))
        names.append(f"{count - _LEGEND_CLASSES:,} more")
    if not isinstance(scene, Scene) or min(scene.partition.shape) <= MOST_CUTS:
        handles += [Line2D([], [], **CUT) if guide == "cut" else Patch(**MARGIN) for guide in guides]
        names += guides
    if scene.no_call.any():
        in_bars = isinstance(scene, Scene) and len(scene.partition.shape) == 1
        handles.append(Patch(facecolor="black") if in_bars else Line2D([], [], **NO_CALL))
        names.append(f"no call ({np.count_nonzero(scene.no_call):,})")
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
