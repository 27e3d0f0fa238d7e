"""The paths for integers, float32, long rows and windows, against rational arithmetic.

The narrow filter gives up on a block with many rows near a cut. So those rows are scattered thinly here among
ordinary ones, in batches that are large enough for the filter to be used.
"""

import functools
import math
from fractions import Fraction

import numpy as np
import oracles
import pytest
from numpy.lib.stride_tricks import sliding_window_view

from sepcore import Partition, build_network, reference

pytestmark = [pytest.mark.kernels, pytest.mark.usefixtures("each_backend")]

INTEGERS = ["int8", "uint8", "int16", "uint16"]
TYPES = [*INTEGERS, "float32", "float64"]
# Beyond a multiple of every vector and block, by less than the shortest vector.
N_ROWS = 2048 + 3


def random_values(rng, dtype, shape):
    if dtype in INTEGERS:
        return rng.integers(np.iinfo(dtype).min, np.iinfo(dtype).max, shape, dtype, endpoint=True)
    return (rng.normal(size=shape) * 10.0 ** rng.integers(-6, 7)).astype(dtype)


def through_rows(rng, projections, rows, n_cuts):
    """A partition whose cuts or margins pass through some `rows`, or miss them by float32's last few bits."""
    boundaries, margins = [], []
    for a in projections:
        z = np.unique([float(oracles.dot(a, x)) for x in rows[rng.permutation(len(rows))[:n_cuts]]])
        size = np.abs(a) @ np.abs(rows.astype(float)).max(axis=0)
        z = np.unique(
            z + size * rng.choice([0, 0, 1e-16, 1e-9, 1e-8, 1e-7, 1e-6], len(z)) * rng.normal(size=len(z))
        )
        margin = np.diff(z).min(initial=size) / 8
        cuts = z + margin * rng.choice([0, 0, -1, 1], len(z))
        outer = np.where(rng.random(2) < 0.5, np.inf, size / 2)
        boundaries.append([cuts[0] - outer[0], *cuts, cuts[-1] + outer[1]])
        margins.append(margin)
    shape = [len(b) - 1 for b in boundaries]
    return Partition(projections, boundaries, rng.integers(0, 200, shape, np.uint8), margins)


def in_fractions(p, rows):
    return [oracles.cell(p, x) for x in rows], [oracles.in_support(p, x) for x in rows]


def check(p, X, hard, cells, inside):
    """Rows `hard` of X have the given answers. All rows have those of the reference, and of float64."""
    found = p.assign(X)
    assert found[hard].tolist() == cells
    assert np.array_equal(found, reference.assign(p, X))
    assert np.array_equal(p.predict(X), p.labels.ravel()[found])
    assert np.array_equal(p.count(X).ravel(), np.bincount(found, minlength=p.labels.size))
    contained = p.contains(X)
    assert contained[hard].tolist() == inside
    # A call on so few numbers takes none of the narrow paths.
    pieces = np.array_split(X.astype(float), 1 + X.size // 1024)
    assert np.array_equal(contained, np.concatenate([p.contains(piece) for piece in pieces]))
    assert np.array_equal(p.clearance(X), p.clearance(np.array(X, float, order="C")))


@functools.cache
def scattered(dtype, d, n_axes, n_cuts):
    rng = np.random.default_rng([TYPES.index(dtype), d, n_axes, n_cuts])
    X = random_values(rng, dtype, (N_ROWS, d))
    projections = rng.normal(size=(n_axes, d)) * 10.0 ** rng.integers(-20, 20, (n_axes, 1))
    hard = np.append(np.arange(7, N_ROWS, 97 if n_cuts < 20 else 29), N_ROWS - 1)
    if dtype in INTEGERS:
        # The largest and the smallest sum that the type allows.
        limits = np.iinfo(dtype)
        X[hard[:2]] = np.where([projections[0] > 0, projections[0] < 0], limits.max, limits.min)
    p = through_rows(rng, projections, X[hard], n_cuts)
    return p, X, hard, *in_fractions(p, X[hard])


@pytest.mark.parametrize("dtype", TYPES)
@pytest.mark.parametrize(
    ("d", "n_axes", "n_cuts"),
    [(1, 1, 3), (1, 1, 7), (1, 1, 15), (1, 1, 40), (2, 1, 1), (2, 2, 15), (3, 3, 4), (2, 1, 63), (9, 2, 70),
     (16, 1, 15), (17, 2, 70), (37, 3, 5), (150, 1, 2)],
)  # fmt: skip
def test_rows_on_and_beside_cuts_in_every_layout(dtype, d, n_axes, n_cuts):
    p, X, *answers = scattered(dtype, d, n_axes, n_cuts)
    spaced = np.repeat(X, 2, axis=1)[:, ::2]
    sliced = np.hstack([X, X])[:, :d]
    for layout in (X, np.asfortranarray(X), spaced, sliced, X[::-1].copy()[::-1]):
        check(p, layout, *answers)


@functools.cache
def windows(dtype, d, step):
    rng = np.random.default_rng([TYPES.index(dtype), d, step])
    # The last window ends with the array, so that a sanitizer sees any read past it.
    X = sliding_window_view(random_values(rng, dtype, (N_ROWS - 1) * step + d), d)[::step]
    hard = np.append(np.arange(0, N_ROWS, 256), N_ROWS - 1)
    p = through_rows(rng, rng.normal(size=(2, d)), X[hard], 9)
    return p, X, hard, *in_fractions(p, X[hard])


@pytest.mark.parametrize("dtype", ["int8", "uint16", "float32", "float64"])
@pytest.mark.parametrize(("d", "step"), [(2, 1), (15, 1), (42, 2), (7, 2), (42, 4), (70, 20)])
def test_overlapping_windows(dtype, d, step):
    check(*windows(dtype, d, step))


@pytest.mark.parametrize("dtype", INTEGERS)
@pytest.mark.parametrize("weight", [1.0, -1.0, 0.1, -3.0])
@pytest.mark.parametrize("n_cuts", [3, 7, 15, 40, 100])
def test_one_integer_feature_on_every_value(dtype, weight, n_cuts):
    rng = np.random.default_rng(n_cuts)
    limits = np.iinfo(dtype)
    values = np.arange(limits.min, limits.max + 1)
    places = rng.choice(np.arange(limits.min - 4, limits.max + 5, 2), n_cuts, replace=False)
    cuts = np.sort((places + rng.choice([0, 0.5], n_cuts)) * weight)
    margin = abs(weight) / 2
    p = Partition([weight], [-np.inf, *cuts, np.inf], np.arange(n_cuts + 1, dtype=np.uint8), margin)

    def at_or_above(edge):
        quotient = edge / Fraction(weight)
        return values >= math.ceil(quotient) if weight > 0 else values <= math.floor(quotient)

    def at_or_below(edge):
        quotient = edge / Fraction(weight)
        return values <= math.floor(quotient) if weight > 0 else values >= math.ceil(quotient)

    cells = sum(at_or_above(Fraction(cut)).astype(int) for cut in cuts)
    in_margin = sum(
        at_or_above(c - Fraction(margin)) & at_or_below(c + Fraction(margin)) for c in map(Fraction, cuts)
    )
    order = rng.permutation(max(len(values), 4096)) % len(values)
    X = values[order].astype(dtype)
    assert np.array_equal(p.assign(X), cells[order]) and np.array_equal(p.predict(X), cells[order])
    assert np.array_equal(p.contains(X), in_margin[order] == 0)


@pytest.mark.parametrize("weight", [1.0, -0.3, 1e-300, 1e300])
@pytest.mark.parametrize(
    "places", [[0.7], [-1e-45, 0, 1e-42], [-3.4e38, 1, 3.5e38], np.linspace(-1, 1, 7)], ids=str
)
def test_one_float32_feature_beside_each_edge(weight, places):
    cuts = np.unique([min(max(float(place) * weight, -1e308), 1e308) for place in places])
    cuts = cuts[np.append(True, np.diff(cuts / 2) > 1e-320)]
    margin = max(np.diff(cuts / 8).min(initial=abs(weight)), 5e-324)
    p = Partition([weight], [-np.inf, *cuts, np.inf], np.arange(len(cuts) + 1, dtype=np.uint8), margin)
    largest = np.finfo(np.float32).max
    with np.errstate(all="ignore"):
        edges = np.concatenate([cuts, cuts - margin, cuts + margin]) / weight
    near = np.append(edges, [0, -largest, largest]).clip(-largest, largest).astype(np.float32)
    near = np.concatenate([near, np.nextafter(near, largest), np.nextafter(near, -largest)])
    cells, inside = in_fractions(p, near[:, None])
    X = np.resize(near, N_ROWS)
    assert np.array_equal(p.predict(X), np.resize(cells, N_ROWS))
    assert np.array_equal(p.contains(X), np.resize(inside, N_ROWS))


@pytest.mark.parametrize("dtype", ["float32", "float64"])
@pytest.mark.parametrize("d", [1, 2, 5, 19])
@pytest.mark.parametrize("value", [3e38, -1e30, 1e-44, 1e5, np.inf, np.nan])
def test_an_extreme_value_changes_only_its_own_row(dtype, d, value):
    p, X, *_ = scattered(dtype, d, 1, 3)
    X, rows = X.copy(), [0, 700, N_ROWS - 1]
    expected = [p.assign(X), p.contains(X)]
    X[rows, [0, d // 2, d - 1]] = value
    expected[0][rows], expected[1][rows] = in_fractions(p, X[rows]) if np.isfinite(value) else (-1, False)
    assert np.array_equal(p.assign(X, nan_policy="propagate"), expected[0])
    assert np.array_equal(p.contains(X, nan_policy="propagate"), expected[1])
    counts = np.bincount(expected[0][expected[0] >= 0], minlength=4)
    assert np.array_equal(p.count(X, nan_policy="propagate"), counts)


@pytest.mark.parametrize("size", [1e-300, 1e-44, 1e-38, 1e-30, 1e29, 1e37, 1e39, 1e300])
@pytest.mark.parametrize("d", [2, 20])
def test_data_near_the_ends_of_float32s_range(size, d):
    rng = np.random.default_rng(d)
    X = rng.normal(size=(N_ROWS, d)) * size
    hard = np.arange(0, N_ROWS, 300)
    p = through_rows(rng, rng.normal(size=(1, d)), X[hard], 5)
    check(p, X, hard, *in_fractions(p, X[hard]))


@pytest.mark.parametrize("offset", [10.0, 1e3, 1e4, 1e5, 1e6, 1e9])
def test_an_offset_that_wears_the_filter_down_and_then_ends(offset):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(40_000, 2))
    X[:30_000] += offset
    p = Partition([0.6, -0.6], np.linspace(-2, 2, 9), np.arange(8), 0.01)
    for rows in (X, X.astype(np.float32)):
        assert np.array_equal(p.assign(rows), reference.assign(p, rows))


@pytest.mark.parametrize("dtype", INTEGERS)
@pytest.mark.parametrize("d", [1, 2, 5])
def test_a_network_reads_integers_as_it_reads_float64(dtype, d):
    p, X, *_ = scattered(dtype, d, 1, 3)
    net = build_network(p)
    assert np.array_equal(net(X), net(X.astype(float))) and net(X).dtype == np.float64
    assert np.array_equal(net.predict(X), net.predict(X.astype(float)))


def test_integer_rows_too_long_for_a_block():
    X = np.random.default_rng(0).integers(-1, 2, (9, 600_000), np.int8)
    p = Partition(np.ones(X.shape[1]), [-np.inf, 0, np.inf], [0, 1], 0.1)
    assert np.array_equal(p.assign(X), X.sum(axis=1) >= 0)
