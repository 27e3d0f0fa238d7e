"""The one picture that suits a model, on a figure that needs no display."""

from __future__ import annotations

import io
import warnings
from typing import Any

import numpy as np
from matplotlib.figure import Figure

from sepcore._base.atomic import atomic_path
from sepcore._model.base import Model, class_positions_of, feature_count, replaced
from sepcore._model.mixture import Mixture
from sepcore._model.network import partition_of
from sepcore._model.partition import Partition
from sepcore.plot import _cells, _histogram, _plane
from sepcore.plot._scene import Scene, project

# A mixture along one coordinate is asked for its label at this many points.
_SAMPLES = 4001


def save_overview(
    path: str, kind: str, model: Model, X: Any = None, y: Any = None, no_call: Any = None
) -> None:
    """`kind` is an extension. The picture is drawn in memory, since the PDF writer hides a failed write."""
    picture = io.BytesIO()
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always", UserWarning)
        overview(model, X, y, no_call).savefig(picture, format=kind[1:], dpi=150)
    with atomic_path(path) as temporary:
        temporary.write_bytes(picture.getvalue())
    # Matplotlib warns once for each character that its font lacks.
    lacking = "the plot's font lacks some characters of the labels; name another in your matplotlibrc"
    for message in dict.fromkeys(lacking if "Glyph" in str(w.message) else str(w.message) for w in caught):
        warnings.warn(message, stacklevel=1)


def overview(model: Any, X: Any = None, y: Any = None, no_call: Any = None) -> Figure:
    if isinstance(model, Mixture) and feature_count(model) != 2:
        model, X = _drawable(model, X)
    count = 0 if feature_count(model) == 2 else len(partition_of(model).shape)
    size = {0: _plane.SIZE, 1: _histogram.SIZE, 2: _cells.SIZE}.get(count, _cells.pairs_size(count))
    figure = Figure(figsize=size, layout="constrained")
    if count == 0:
        _plane.plane(model, X, y, no_call=no_call, ax=figure.add_subplot())
    else:
        draw: Any = {1: _histogram.draw_alone, 2: _cells.draw_alone}.get(count, _cells.draw_pairs)
        draw(figure.add_subplot(), Scene(model, X, y, no_call))
    return figure


def _drawable(m: Mixture, X: Any) -> tuple[Model, Any]:
    """A mixture of two coordinates in their plane, or one of a single coordinate as its intervals."""
    width = m.means.shape[1]
    if width > 2:
        raise ValueError(
            f"a mixture in {width} dimensions has no picture; draw the partition that it was calibrated from"
        )
    projections = np.eye(width) if m.projections is None else m.projections
    names = ("z1", "z2")[:width]
    bare = replaced(m, projections=None, feature_names=names, feature_range=None, units=None)
    if width == 2:
        return bare, None if X is None else project(m, projections, X).T
    reach = 5 * np.sqrt(m.covariances.max())
    z = np.linspace(m.means.min() - reach, m.means.max() + reach, _SAMPLES)
    positions = class_positions_of(bare, z)
    ends = np.flatnonzero(np.diff(positions))
    intervals = Partition(
        projections,
        [-np.inf, *(z[ends] + z[ends + 1]) / 2, np.inf],
        m.classes[positions[[*ends, -1]]],
        (z[1] - z[0]) / 4,
        classes=m.classes,
        feature_names=m.feature_names,
        units=m.units,
    )
    return intervals, X
