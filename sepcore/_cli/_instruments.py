"""Rows as instruments produce them, with the partition that decides them. For the demo and the benchmarks.

Levels are uneven by ±10%, labels are bytes, rows come in random order, and noise makes about 1% wrong.
"""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray

from sepcore._model.partition import Partition

# The noise, as a share of the gap between levels.
_NOISE = 0.185
# The rows that are drawn. A longer workload repeats them, in a pattern too long for a processor to learn.
_DRAWN_NUMBERS = 2**21
_ROTATION = np.exp(0.3j)


class Workload(NamedTuple):
    """`samples` is the memory that the rows `X` lie in, and `y` the label that each was sent with."""

    partition: Partition
    X: NDArray[Any]
    y: NDArray[np.uint8]
    samples: NDArray[Any]


def pam(n_rows: int, dtype: str, seed: int) -> Workload:
    """Four levels of one reading."""
    return _along(np.ones((1, 1)), 4, n_rows, dtype, np.random.default_rng(seed))


def qam(n_rows: int, dtype: str, seed: int, side: int) -> Workload:
    """A square constellation, turned by 0.3 rad."""
    return _along(_real_axes(_ROTATION[None]), side, n_rows, dtype, np.random.default_rng(seed))


def traces(n_rows: int, dtype: str, seed: int, length: int = 256) -> Workload:
    """Sixteen heights of one pulse shape, which is also the matched filter."""
    rng = np.random.default_rng(seed)
    pulse = rng.normal(size=(1, length))
    return _along(pulse / np.linalg.norm(pulse), 16, n_rows, dtype, rng)


def window(n_rows: int, seed: int, width: int = 21) -> Workload:
    """16-QAM through a dispersive channel, in overlapping windows for an equaliser with `width` taps."""
    rng = np.random.default_rng(seed)
    sent = _along(np.eye(2), 4, n_rows + width - 1, "complex64", rng)
    # The channel only shifts phases, so its inverse is its own response reversed and conjugated.
    delay = np.exp(1j * rng.uniform(1.5, 2.5) * np.cos(2 * np.pi * np.fft.fftfreq(width)))
    response = np.fft.fftshift(np.fft.ifft(delay)) * _ROTATION
    received = np.convolve(sent.X, response.astype(np.complex64), "same")
    p = sent.partition
    equaliser = Partition(_real_axes(response.conj()), p.boundaries, p.labels, p.margin)
    return Workload(equaliser, sliding_window_view(received, width), sent.y[width // 2 :][:n_rows], received)


def _real_axes(taps: NDArray[Any]) -> NDArray[Any]:
    """The projections that give the real and the imaginary part of ``z @ taps``."""
    return np.array([taps.conj(), 1j * taps.conj()]).view(np.float64)


def _along(axes: NDArray[Any], n_levels: int, n_rows: int, dtype: str, rng: np.random.Generator) -> Workload:
    """Rows around a grid of levels along orthonormal `axes`. Integers fill most of their range."""
    n_axes, n_features = axes.shape
    is_integer = np.issubdtype(dtype, np.integer)
    reach = np.abs(axes).sum(axis=0).max() * n_levels / 2 + 6 * _NOISE
    gap = np.iinfo(dtype).max / reach if is_integer else 2.0
    levels = np.cumsum(rng.uniform(0.9, 1.1, (n_axes, n_levels)), axis=1) * gap
    levels -= levels.mean(axis=1, keepdims=True)
    boundaries = [[-np.inf, *(axis[1:] + axis[:-1]) / 2, np.inf] for axis in levels]
    labels = rng.permutation(n_levels**n_axes).astype(np.uint8).reshape((n_levels,) * n_axes)

    n_drawn = min(n_rows, _DRAWN_NUMBERS // n_features)
    cells = rng.integers(0, n_levels, (n_axes, n_drawn))
    X = np.take_along_axis(levels, cells, axis=1).T @ axes + rng.normal(
        0, _NOISE * gap, (n_drawn, n_features)
    )
    if is_integer:
        X = X.round().clip(np.iinfo(dtype).min, np.iinfo(dtype).max)
    X = (X.view(np.complex128) if np.issubdtype(dtype, np.complexfloating) else X).astype(dtype)
    X = np.resize(X, (n_rows, X.shape[1]) if X.shape[1] > 1 else n_rows)
    return Workload(
        Partition(axes, boundaries, labels, gap / 10), X, np.resize(labels[tuple(cells)], n_rows), X
    )
