"""The one picture that suits a model, on a figure that needs no display."""

from __future__ import annotations

from typing import Any

from matplotlib.figure import Figure

from sepcore._model.network import Network
from sepcore.plot import _cells, _histogram


def overview(network: Network, X: Any, y: Any) -> Figure:
    count = len(network.partition.shape)
    size = {1: _histogram.SIZE, 2: _cells.SIZE}.get(count, _cells.pairs_size(count))
    figure = Figure(figsize=size, layout="constrained")
    draw = _histogram.histogram if count == 1 else _cells.cells if count == 2 else _cells.pairs
    draw(network, X, y, ax=figure.add_subplot())
    return figure
