"""Every way of evaluating a stage: series, shared exponentials, bumps, float32, and wider windows."""

import itertools
from decimal import Decimal, localcontext
from functools import cache

import numpy as np
import pytest

from sepcore import Partition, build_network, make_separable, reference
from sepcore._model.network import assemble, parts_of
from sepcore._model.stage_bounds import SATURATION, Precision, measure_steps, output_rounding, reach
from sepcore._model.windows import _OutputPlanner

pytestmark = [pytest.mark.kernels, pytest.mark.usefixtures("each_backend")]


def line(gaps, labels, scale, codes=None, open_below=False):
    boundaries = np.append(0, np.cumsum(gaps))
    boundaries[0] = -np.inf if open_below else 0
    classes = range(np.max(labels) + 1 if codes is None else len(codes))
    p = Partition([1.0], boundaries, labels, np.min(gaps) / 4, classes=classes)
    return build_network(p, codes=codes, scale=scale)


def random_line(seed):
    """Boundaries are multiples of 2**-20 and scales are powers of two, so that every argument is exact."""
    rng = np.random.default_rng(seed)
    k = rng.choice([2, 4, 9, 28, 60, 300])
    gaps = rng.uniform(0.7, 1.3, k)
    if seed % 3 == 0:
        gaps[k // 3 :] *= rng.choice([2**-4, 2**-12])
        gaps[-1] = rng.choice([1, 200])
    n_classes = rng.choice([k + 1, k + 1, 2, 5, 13])
    labels = rng.permutation(n_classes)[:k] if n_classes > k else rng.integers(n_classes, size=k)
    m, offset = rng.choice([1, 2, 3, 5, 10, 23, 50]), rng.choice([0, 0, 0, 1000])
    codes = rng.normal(offset, 1, (n_classes, m)) if rng.random() < 0.4 else None
    scale = rng.choice([2**-5, 0.5, 2, 4, 16, 64])
    net = line(np.round(gaps * 2**20) / 2**20, labels, scale, codes, open_below=rng.random() < 0.3)
    boundaries = net.partition.boundaries[0][1:]
    x = rng.choice(boundaries, 301) + rng.normal(size=301) * 10 ** rng.uniform(-2, 2.3, 301) / scale
    return net, (np.round(x * 2**20) / 2**20).astype(np.float32)


def every_unit(net, x):
    """The paper's formula summed by parts, in long double."""
    p = net.partition
    codes = np.eye(len(p.classes)) if net.codes is None else net.codes
    arguments = net.scale * (x.astype(np.longdouble)[:, None] - p.boundaries[0][:-1])
    units = 1 / (1 + np.exp(-np.clip(arguments, -600, 600)))
    return -np.diff(units, append=0) @ codes[p.labels]


@cache
def exact_outputs(seed):
    return every_unit(*random_line(seed))


def plans_of(net, dtype):
    codes, axes, output = parts_of(net)
    planner = _OutputPlanner(output, len(axes), codes.book, np.dtype(dtype))
    return "bumps" if planner.narrowest().width == 0 else planner.choose()[0]


SEEDS = range(60)


@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_rounding_stays_within_the_certificate_s_share(dtype):
    for seed in SEEDS:
        net, x = random_line(seed)
        slabs, precision = parts_of(net).output.slabs, Precision.of(np.dtype(dtype))
        steps, outputs = measure_steps(slabs), net(x.astype(dtype))
        error = np.abs(outputs - exact_outputs(seed)).max()
        assert error <= output_rounding(slabs, steps, net.scale, precision), seed
        # The proof's bound grows with the number of intervals. The error hardly does.
        assert error <= 24 * precision.roundoff * steps.largest_code, seed
        assert net.codes is not None or outputs.min() >= 0, seed


def test_the_random_lines_reach_every_path():
    chosen = [plans_of(random_line(seed)[0], dtype) for seed in SEEDS for dtype in ("float32", "float64")]
    plans = [plan for plans in chosen if plans != "bumps" for plan in plans]
    assert "bumps" in chosen and max(len(plans) for plans in chosen if plans != "bumps") >= 3
    kinds = {(plan.dtype.name, plan.order > 0, plan.scatters) for plan in plans}
    assert len(kinds) == 8
    assert len({(plan.dtype.name, plan.shares, plan.compares) for plan in plans}) == 8
    ways = {(plan.dtype.name, plan.shares, plan.by_columns) for plan in plans}
    assert ways >= set(itertools.product(["float32", "float64"], [False, True], [False]))
    assert ways >= set(itertools.product(["float32", "float64"], [True], [True]))


@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_a_row_does_not_depend_on_its_neighbours_and_predict_agrees(dtype):
    for seed in SEEDS:
        net, x = random_line(seed)
        x = x.astype(dtype)
        outputs, order = net(x), np.argsort(x)
        assert np.array_equal(net(x[order]), outputs[order]), seed
        assert np.array_equal([net(x[i : i + 1])[0] for i in range(12)], outputs[:12]), seed
        distances = -outputs if net.codes is None else np.abs(outputs[:, None] - net.codes).max(axis=2)
        p = net.partition
        inside = (p.boundaries[0][0] + p.margin[0] < x) & (x < p.boundaries[0][-1])
        assert np.array_equal(net.predict(x), np.where(inside, distances.argmin(axis=1), p.predict(x))), seed


@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_far_rows_get_their_code_exactly(dtype):
    for seed in SEEDS:
        net, _ = random_line(seed)
        p = net.partition
        codes = (np.eye(len(p.classes)) if net.codes is None else net.codes)[p.labels[[0, -1]]]
        codes[0] *= np.isinf(p.boundaries[0][0])
        assert np.array_equal(net(np.array([-3e38, 3e38], dtype)), codes.astype(dtype)), seed


@pytest.mark.parametrize("dtype", ["float32", "float64"])
@pytest.mark.parametrize("d", [3, 4, 11, 21])
@pytest.mark.parametrize("shape", [12, (3, 4), (2, 3, 4)])
def test_layouts_give_the_same_bits(shape, d, dtype):
    X, _, p = make_separable(531, shape=shape, n_features=d, seed=d)
    net, X = build_network(p, scale=2), X.astype(dtype)
    outputs = net(X)
    assert np.array_equal(net(np.asfortranarray(X)), outputs)
    assert np.array_equal(net(np.repeat(X, 2, axis=1)[:, ::2]), outputs)
    assert np.array_equal(net(X[3:])[::-1], net(X[:2:-1]))


@pytest.mark.parametrize("dtype", ["float32", "float64"])
@pytest.mark.parametrize("d", [1, 2, 3, 7])
def test_what_lies_beside_a_short_row_is_not_felt(d, dtype):
    X, _, p = make_separable(100, shape=3, n_features=d, seed=d)
    net, table = build_network(p, scale=2), np.full((100, d + 1), np.nan, dtype)
    table[:, :d] = X
    X = X.astype(dtype)
    outputs = net(X)
    assert np.array_equal(net(table[:, :d]), outputs) and np.array_equal(net(np.asfortranarray(X)), outputs)
    X[1::2] = np.inf
    assert np.array_equal(net(X, nan_policy="propagate")[::2], outputs[::2])


@pytest.mark.parametrize("dtype", ["float32", "float64"])
@pytest.mark.parametrize("scale", [2, 16, 64])
def test_small_networks_with_any_number_of_outputs(scale, dtype):
    rng = np.random.default_rng(scale)
    for k, m in itertools.product([1, 2, 3, 5, 10], [1, 2, 3, 4, 5, 7]):
        net = line(np.ones(k), np.arange(k), scale, rng.uniform(-1, 1, (k, m)), open_below=m % 2)
        x = (rng.integers(-64, 64 * k + 64, rng.choice([1, 16, 37, 300])) / 64).astype(dtype)
        assert np.abs(net(x) - every_unit(net, x)).max() <= 4 * np.finfo(dtype).eps, (k, m)


@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_a_small_network_whose_knots_are_too_far_apart_to_share(dtype):
    net = line([0.25, 64, 0.25], np.arange(3), 16, codes=[[0], [1], [-1]])
    x = (np.arange(-64, 64) / 64 + [[0], [64]]).ravel().astype(dtype)
    assert [(plan.shares, plan.by_columns) for plan in plans_of(net, dtype)] == [(False, True)]
    assert np.abs(net(x) - every_unit(net, x)).max() <= 4 * np.finfo(dtype).eps


def test_a_small_network_takes_one_unit_and_no_load_for_each_row():
    (plan,) = plans_of(line(np.ones(4), np.arange(4) % 2, 64, codes=[[0], [1]]), "float32")
    assert (plan.width, plan.compares, plan.by_columns, plan.dtype.name) == (1, True, True, "float32")


def test_rows_far_from_a_cluster_take_a_narrow_window():
    gaps = np.concatenate([np.ones(20), [20], np.full(1000, 1e-4), [20]])
    plans = plans_of(line(gaps, np.arange(len(gaps)) % 10, scale=25), "float64")
    assert plans[0].width <= 4 and plans[-1].width > 1000


def test_a_cluster_on_an_axis_of_a_grid():
    cuts = np.cumsum([0, 9, 9, *[0.01] * 200, 9, 9])
    p = Partition(np.eye(2), [cuts, [0, 1, 2]], np.arange(2 * 204).reshape(-1, 2) % 7, 0.002)
    net = assemble(p, 0.5, None, [12.0, 40.0], 3.0)
    X = np.random.default_rng(0).uniform([-5, -1], [45, 3], (700, 2))
    assert np.abs(net(X) - reference.evaluate(net, X)).max() < 1e-9
    assert np.array_equal(net(X[::-1]), net(X)[::-1])


def test_a_window_steps_on_the_right_side_of_knots_one_bit_apart():
    knots = 2.0**52 + np.arange(7)
    net = build_network(Partition([1.0], knots, np.arange(6), 0.25), scale=1000)
    assert np.array_equal(net(knots[:-1]), (np.eye(6) + np.eye(6, k=-1)) / 2)


@pytest.mark.parametrize("size", [1e-300, 1e-30, 1e35])
def test_codes_beyond_the_comfort_of_float32(size):
    net = line(np.ones(30), np.arange(30) % 3, scale=4, codes=size * np.array([[1.0], [-2], [3]]))
    x = np.linspace(-3, 33, 100, dtype=np.float32)
    expected = every_unit(net, x).astype(np.float32)
    assert np.abs(net(x) - expected).max() <= 2**-22 * np.abs(expected).max()


@pytest.mark.parametrize("order", range(9))
def test_the_series_remainder_is_within_saturation_at_its_reach(order):
    saturation = SATURATION[np.dtype("float64")]
    with localcontext() as context:
        context.prec = 50
        t = 1 / (1 + Decimal(reach(saturation, order)).exp())
        ratios = [Decimal(i) / 200 for i in range(1, 200)]
        remainders = [
            r * t / (1 - t + r * t) - sum(r * (1 - r) ** p * t ** (p + 1) for p in range(order))
            for r in ratios
        ]
        assert 0.7 < max(remainders) / Decimal(-saturation).exp() <= 1
