"""assign, contains and clearance against rational arithmetic, aimed at the boundaries."""

import functools
import math
from fractions import Fraction

import numpy as np
import oracles
import pytest
from hypothesis import assume, given
from hypothesis import strategies as st

import sepcore
from sepcore import Partition

pytestmark = [pytest.mark.kernels, pytest.mark.usefixtures("each_backend")]

LARGEST = np.finfo(float).max


@functools.lru_cache(maxsize=100)
def in_fractions(p, rows):
    """Every kernel set is held to the same answers, which take far longer than it does."""
    return [
        [oracle(p, x) for x in rows]
        for oracle in (oracles.cell, oracles.in_support, oracles.squared_clearance)
    ]


def check_against_fractions(p, X):
    cells, inside, true_squares = in_fractions(p, tuple(map(tuple, np.asarray(X).tolist())))
    assert p.assign(X).tolist() == cells
    assert sepcore.reference.assign(p, X).tolist() == cells
    assert p.predict(X).tolist() == p.labels.ravel()[cells].tolist()
    assert p.contains(X).tolist() == inside
    for true_square, found in zip(true_squares, p.clearance(X).tolist(), strict=True):
        if true_square == math.inf:
            assert found == math.inf
            continue
        assert found >= 0 and Fraction(found) ** 2 <= true_square
        if Fraction(1e-290) ** 2 < true_square < Fraction(1e300) ** 2:
            assert Fraction(found) ** 2 >= true_square * Fraction(1 - 1e-9) ** 2


def with_neighbours(values):
    with np.errstate(over="ignore"):
        near = np.concatenate([np.nextafter(values, -np.inf), values, np.nextafter(values, np.inf)])
    return near[np.isfinite(near)]


def partition_through(projections, cuts, margin):
    boundaries = []
    for values in cuts:
        kept = [-math.inf]
        for cut in sorted(values):
            if cut - kept[-1] > 2 * margin:
                kept.append(cut)
        boundaries.append([*kept, math.inf])
    shape = [len(b) - 1 for b in boundaries]
    return Partition(projections, boundaries, np.arange(math.prod(shape)).reshape(shape), margin)


def numbers(width):
    anything = st.floats(allow_nan=False, allow_infinity=False, width=width)
    return st.one_of(anything, st.floats(-8, 8, width=width), st.integers(-3, 3).map(float))


@given(st.data(), st.sampled_from([32, 64]), st.integers(1, 9), st.integers(1, 2), st.integers(1, 9))
def test_cuts_through_the_rows_themselves(data, width, d, n, n_rows):
    def matrix(elements, rows):
        return data.draw(st.lists(st.lists(elements, min_size=d, max_size=d), min_size=rows, max_size=rows))

    projections, X = matrix(numbers(64), n), np.array(matrix(numbers(width), n_rows), f"float{width}")
    assume(all(map(any, projections)))
    margin = data.draw(st.sampled_from([5e-324, 1e-18, 0.125]))
    shift = data.draw(st.sampled_from([0, margin, -margin]))
    cuts = [
        [float(max(min(oracles.dot(a, x) + Fraction(shift), LARGEST), -LARGEST)) for x in X]
        for a in projections
    ]
    check_against_fractions(partition_through(projections, cuts, margin), X)


@pytest.mark.parametrize("weight", [1.0, -1.0, 0.1, 3.0])
@pytest.mark.parametrize(
    "cuts",
    [
        np.arange(30.0),
        np.cumsum(np.random.default_rng(0).uniform(0.8, 1.2, 40)),
        np.sort(np.random.default_rng(1).normal(size=60) ** 5),
        2.0 ** np.arange(-1000, 1000, 50),
        1.7e9 + np.arange(10.0),
        1 + np.arange(8) * 2.0**-52,
        np.arange(8) * 1e-320,
        np.array([-1.7e308, 0, 1.7e308]),
        np.array([-1.7e308, 1.7e308]),
        np.array([0.7]),
    ],
    ids=lambda cuts: f"{cuts[0]:.3g}..{cuts[-1]:.3g}",
)
def test_even_and_clustered_cuts(cuts, weight):
    with np.errstate(over="ignore"):
        points = np.concatenate([cuts, cuts[1:] / 2 + cuts[:-1] / 2, [-LARGEST, 0, LARGEST]]) / weight
    p = partition_through([[weight]], [cuts.tolist()], 5e-324)
    check_against_fractions(p, with_neighbours(points)[:, None])


@pytest.mark.parametrize("seed", range(20))
def test_every_bucket(seed):
    rng = np.random.default_rng(seed)
    cuts = np.cumsum(rng.uniform(1, 1 + seed**2, 200)) * 10.0 ** rng.integers(-5, 5)
    p = partition_through([[1.0]], [cuts.tolist()], 1e-9)
    z = rng.uniform(-0.1, 1.1, 50_000) * cuts[-1]
    assert np.array_equal(p.assign(z), np.searchsorted(cuts, z, "right"))


def test_a_boundary_belongs_to_the_interval_above(abc):
    x = with_neighbours(np.arange(4.0))
    assert abc.assign(x).tolist() == [0, 0, 1, 2, 0, 1, 2, 2, 0, 1, 2, 2]
    assert not abc.contains(x).any()


def test_the_support_is_open():
    p = Partition([1.0], [0, 1, 2], [0, 1], 0.25)
    assert p.contains(with_neighbours(np.array([0.25, 1.75]))).tolist() == [0, 1, 0, 0, 1, 0]


def test_float32_is_widened_before_it_is_compared():
    assert Partition([1.0], [0, 0.7, 2], [0, 1], 0.1).assign(np.float32([0.7])).tolist() == [0]


@pytest.mark.parametrize("n_rows", [1, 3, 4, 5, 1000])
def test_cancellation(n_rows):
    p = Partition([0.5] * 4, [-1, 0.75, 2], [0, 1], 0.1)
    X = np.tile([1e16, 1, -1e16, 1], (n_rows, 1))
    assert p.assign(X).all() and p.contains(X).all()
    assert p.clearance(X) == pytest.approx(0.25)


def test_overflow_and_underflow_of_the_products():
    X = np.array([[1e300, 1e300, 1e-300], [1e300, 1e300, -1e-300], [1e308, -1e308, 0]])
    assert Partition([1e300, -1e300, 1e-300], [-1, 0, 1], [0, 1], 0.1).assign(X).tolist() == [1, 0, 1]


def test_clearance_ignores_outer_boundaries(abc):
    assert abc.clearance([-4, 0.25, 1, 1.75, 10]) == pytest.approx([5, 0.75, 0, 0.25, 8])
    assert Partition([1.0], [0, 1], [7], 0.1).clearance([0.5]).tolist() == [math.inf]


@pytest.mark.parametrize("weight", [5e-324, 2.0**-1000, 2.0**-990, 2.0**990, 2.0**1000, 2.0**1021])
def test_clearance_at_extreme_weights(weight):
    p = Partition([3 * weight, 4 * weight], [-np.inf, 0, np.inf], [0, 1], 1)
    sizes = np.array([1e-250, 1e-20, 1, 1e20, 1e250])
    assert p.clearance(np.outer(sizes, [3, 4])) == pytest.approx(5 * sizes, rel=1e-9, abs=0)


def test_quantised_rows_on_a_grid():
    rng = np.random.default_rng(0)
    p = partition_through([[1, 1, 0], [0.1, -0.3, 0.2], [0, 0, 1]], [range(-4, 5), [-0.3, 0, 0.1], [0]], 0.01)
    check_against_fractions(p, rng.integers(-3, 4, (300, 3)))
