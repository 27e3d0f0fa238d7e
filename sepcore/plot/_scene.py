"""What all the plots draw from: a model, its data along each projection, and a colour for each class."""

from __future__ import annotations

import colorsys
import operator
from typing import Any

import numpy as np
from matplotlib.colors import to_rgb

from sepcore._base.labels import as_labels, distinct_labels
from sepcore._base.text import formula, label_text, printable, shortened
from sepcore._model.base import Model, class_positions_of, feature_count, rows_for
from sepcore._model.network import Network, partition_of
from sepcore._model.partition import Partition, cell_classes

# The first ten are Matplotlib's own; the rest differ from those, and from each other, in hue or lightness.
_PALETTE = (
    "#1f77b4 #ff7f0e #2ca02c #d62728 #9467bd #8c564b #e377c2 #7f7f7f #bcbd22 #17becf "
    "#1b2a78 #f2c200 #0b5136 #7d0f2e #d10fd1 #7fd97a #8fb4ff #ff9d8a #4a3f00 #00907f"
)
_BLOCK_ROWS = 1 << 14


class Colouring:
    """`row_class` indexes `names` and `colours`. Uncalled rows have a last class to themselves."""

    def __init__(self, model: Model, X: Any, y: Any, no_call: Any = None) -> None:
        if X is None and y is not None:
            raise ValueError("y is given without X")
        self.X = np.empty((0, feature_count(model))) if X is None else X
        classes = model.classes.tolist()
        self.row_class = predicted = class_positions_of(model, self.X).ravel()
        if (predicted < 0).any():
            raise ValueError(
                f"row {predicted.argmin()} of X holds NaN or infinity, which has no place to draw"
            )
        if y is not None:
            self.row_class, classes = _positions(y, classes, len(predicted))
        self.is_labelled = y is not None
        self.no_call = np.zeros(len(predicted), bool) if no_call is None else np.asarray(no_call)
        if (self.no_call.shape, self.no_call.dtype) != (predicted.shape, bool):
            raise ValueError(f"no_call must be {len(predicted):,} booleans, one per row of X")
        self.wrong = (self.row_class != predicted) & ~self.no_call
        self.names = [shortened(printable(label_text(label)), 24) for label in classes]
        self.colours = _colours(len(classes))
        if self.no_call.any():
            self.row_class = np.where(self.no_call, len(classes), self.row_class)
            self.names.append("no call")
            self.colours = np.vstack([self.colours, np.zeros(3)])


class Scene(Colouring):
    """`z` is (n, N): the rows along each projection."""

    def __init__(self, model: Partition | Network, X: Any, y: Any, no_call: Any = None) -> None:
        self.partition = partition = partition_of(model)
        super().__init__(partition, X, y, no_call)
        self.network = model if isinstance(model, Network) else None
        self.cell_class = cell_classes(partition).reshape(partition.shape)
        self.z = project(partition, partition.projections, self.X)

    def axis(self, projection: int) -> int:
        """A checked position among the projections."""
        count = len(self.partition.shape)
        if not -count <= operator.index(projection) < count:
            raise ValueError(f"projection {projection} does not exist; the model has {count}, counted from 0")
        return projection % count

    def limits(self, axis: int) -> tuple[float, float]:
        """The range to show: every cut, and the data without the far outliers that would squeeze the rest."""
        boundaries, margin, z = self.partition.boundaries[axis], self.partition.margin[axis], self.z[axis]
        finite = boundaries[np.isfinite(boundaries)]
        ends = [*(finite[:1] - margin), *(finite[-1:] + margin)]
        if len(z):
            ends += list(np.quantile(z, [0.002, 0.998], method="nearest"))
            reach = (max(ends) - min(ends)) / 2
            near = z[(z >= min(ends) - reach) & (z <= max(ends) + reach)]
            ends += [near.min(), near.max()]
        elif len(finite) < len(boundaries) and len(finite):
            usual = np.median(np.diff(finite)) if len(finite) > 1 else 5 * margin
            ends += [
                finite[0] - usual * np.isinf(boundaries[0]),
                finite[-1] + usual * np.isinf(boundaries[-1]),
            ]
        return padded(min(ends, default=0.0), max(ends, default=0.0))

    def edges(self, axis: int, limits: tuple[float, float]) -> np.ndarray:
        """Where the intervals start and end in view. The outer two reach its ends, as they do in `assign`."""
        return np.concatenate([limits[:1], self.partition.boundaries[axis][1:-1], limits[1:]])

    def support_edges(self, axis: int, limits: tuple[float, float]) -> np.ndarray:
        """The same, but stopping at outer boundaries that are finite."""
        return self.partition.boundaries[axis].clip(*limits)

    def title(self, axis: int, limits: tuple[float, float], length: int = 70) -> str:
        """The projection as a formula, with as many terms as fit."""
        names = [shortened(name, 20) for name in self.partition.feature_names or ()]
        weights = self.partition.projections[axis].tolist()
        titles = [f"z{axis + 1} = {formula(weights, names, 3, terms)}" for terms in (4, 3, 2, 1)]
        title = next((title for title in titles if len(title) <= length), titles[-1])
        if self.partition.units and weights == [1.0]:
            title += f" ({shortened(printable(self.partition.units[0] or ''), 20)})"
        hidden = np.count_nonzero((self.z[axis] < limits[0]) | (self.z[axis] > limits[1]))
        return title + (f"\n({hidden:,} far out, not shown)" if hidden else "")


def padded(low: float, high: float) -> tuple[float, float]:
    padding = max(0.03 * (high - low), 1e-12 * abs(high)) if high > low else max(1.0, 1e-3 * abs(high))
    return float(low - padding), float(high + padding)


def project(model: Model, projections: np.ndarray, X: Any) -> np.ndarray:
    rows = rows_for(model, X)
    z = np.empty((len(projections), rows.shape[0]))
    for start in range(0, rows.shape[0], _BLOCK_ROWS):
        stop = min(start + _BLOCK_ROWS, rows.shape[0])
        z[:, start:stop] = projections @ rows.read(start, stop).T
    return z


def _positions(y: Any, classes: list[Any], rows: int) -> tuple[np.ndarray, list[Any]]:
    """Each label's position among the model's classes followed by those that only `y` has, and that list."""
    labels = np.asarray(y)
    if labels.shape != (rows,):
        raise ValueError(f"y has shape {labels.shape}; expected ({rows},), one label per row of X")
    if labels.dtype != object:
        as_labels(labels, "y")
    present, inverse = distinct_labels(labels.astype(object))
    positions = {label: position for position, label in enumerate(classes)}
    found = [positions.setdefault(label, len(positions)) for label in present.tolist()]
    return np.array(found, np.intp)[inverse], list(positions)


def _colours(count: int) -> np.ndarray:
    named = [to_rgb(colour) for colour in _PALETTE.split()]
    golden = (5**0.5 - 1) / 2  # Steps of this size keep neighbouring hues far apart.
    more = [colorsys.hsv_to_rgb(i * golden % 1, 0.75, 0.9 - 0.2 * (i % 3)) for i in range(len(named), count)]
    return np.array(named[:count] + more)
