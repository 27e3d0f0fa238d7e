import tracemalloc

import numpy as np
import pandas as pd
import pytest
from samples import qam, share_right

import sepcore
from sepcore import find_levels

CENTRES = np.array([0.0, 1.0, 2.0, 4.0])


@pytest.fixture
def rng():
    return np.random.default_rng(12)


@pytest.fixture
def four(rng):
    level = rng.integers(4, size=4000)
    return rng.normal(CENTRES[level], 0.1), level


def test_levels_count_upwards_in_an_ordinary_partition(four):
    x, level = four
    p = find_levels(pd.DataFrame({"height": x}))
    assert p.labels.tolist() == [0, 1, 2, 3] and p.projections.tolist() == [[1.0]]
    assert p.feature_names == ("height",) and np.isinf(p.boundaries[0][[0, -1]]).all()
    assert (p.predict(x) == level).all() and p.contains(x).all()


CHANGES = {
    "tiny": lambda x: x * 1e-300,
    "huge": lambda x: x * 1e307,
    "offset": lambda x: x + 1e12,
    "float16": lambda x: x.astype("f2"),
    "int8": lambda x: (10 * x).round().astype("i1"),
    "steps of 16": lambda x: 16 * (10 * x).round(),
    "volts to three decimals": lambda x: (0.00489 * (20 * x).round()).round(3),
    "missing codes": lambda x: (1.3 * (20 * x).round()).round(),
    "logarithm of codes": lambda x: np.log((20 * x).round() + 20),
    "half clipped": lambda x: x.clip(0, 4),
    "wholly clipped": lambda x: x.clip(0.4, 3),
}


@pytest.mark.parametrize("change", CHANGES.values(), ids=CHANGES)
def test_the_form_of_the_readings_does_not_matter(four, change):
    x, level = change(four[0]), four[1]
    assert (find_levels(x).predict(x) == level).all()


def test_outliers_are_no_levels(four, rng):
    x, level = four
    for outliers in ([1e308, -1e308], [1e9] * 3, rng.uniform(-50, 50, 200), 100 * rng.standard_cauchy(100)):
        p = find_levels(np.r_[x, outliers])
        assert p.shape == (4,) and (p.predict(x) == level).all()


LUMPS = {
    "normal": lambda rng, size: rng.standard_normal(size),
    "uniform": lambda rng, size: rng.random(size),
    "log-normal": lambda rng, size: rng.lognormal(size=size),
    "Cauchy": lambda rng, size: rng.standard_cauchy(size),
    "dice": lambda rng, size: rng.integers(6, size=size),
    "Poisson in steps": lambda rng, size: 0.37 * rng.poisson(4, size),
    "clipped": lambda rng, size: rng.standard_t(2, size).clip(-1, 2),
    "missing codes": lambda rng, size: (1.3 * rng.normal(0, 9, size).round()).round(),
    "float16": lambda rng, size: rng.standard_normal(size).astype("f2"),
    "copied rows": lambda rng, size: np.repeat(rng.random(size), 5, axis=0),
}


@pytest.mark.parametrize("draw", LUMPS.values(), ids=LUMPS)
def test_one_lump_is_one_cell(draw, rng):
    assert sum(find_levels(draw(rng, size)).shape != (1,) for size in [100] * 280 + [1000] * 20) <= 3
    assert [find_levels(draw(rng, size)).shape for size in (100_000, (100, 10), (3000, 2))] == [(1,)] * 3


def test_few_rows_of_many_features_are_one_cell(rng):
    assert [find_levels(rng.random(size)).shape for size in [(30, 20), (50, 100), (5, 10)]] == [(1,)] * 3


def test_wide_rows_are_cut_along_their_principal_axis(rng):
    level = rng.integers(3, size=150)
    X = rng.normal(np.outer(level, np.sin(np.arange(100))), 0.7)
    assert share_right(find_levels(X).predict(X), level) == 1


def test_a_mean_put_between_codes_is_no_valley(rng):
    x = rng.normal(0, 3, 20_000).round()
    assert [find_levels(np.r_[x, [mean] * 5]).shape for mean in (0.5, 0.25, 0.137)] == [(1,)] * 3


@pytest.mark.parametrize("side", [1, -1])
def test_a_light_level_in_the_tail_of_a_heavy_one(rng, side):
    p = find_levels(side * np.r_[rng.standard_normal(99_900), rng.normal(6, 1, 100)])
    assert p.shape == (2,) and 3.5 < side * p.boundaries[0][1] < 5.2


def test_levels_of_very_unequal_width(rng):
    x = np.r_[rng.normal(0, 0.001, 3000), rng.normal(5, 1, 3000), rng.normal(100, 15, 300)]
    assert find_levels(x).count(x).tolist() == [3000, 3000, 300]


def test_a_gap_outlasts_the_chance_dips_beside_it(rng):
    assert {find_levels(rng.normal(np.repeat([0, 10], 20))).shape for _ in range(100)} == {(2,)}


def test_many_levels(rng):
    assert find_levels(rng.normal(rng.integers(300, size=30_000), 0.1)).shape == (300,)


def test_values_with_no_noise(rng):
    assert find_levels(rng.choice([-3, -1, 1, 3], 400)).boundaries[0][1:-1].tolist() == [-2, 0, 2]
    assert find_levels(rng.choice([0, 5, 100], 400, p=[0.8, 0.1, 0.1])).shape == (3,)
    codes = rng.integers(4, size=400)
    assert find_levels(codes).shape == (1,) and (find_levels(codes, shape=4).predict(codes) == codes).all()


def test_order_and_repeats(four, rng):
    codes = (20 * four[0]).round()
    values, counts = np.unique(codes, return_counts=True)
    histogram = find_levels(np.r_[values, 1000], sample_weight=np.r_[counts, 0])
    assert find_levels(codes) == find_levels(np.sort(codes)) == histogram
    z = qam(rng, 1000, 0.2, side=4)[0] * np.exp(0.3j)
    assert find_levels(z) == find_levels(rng.permutation(z))


def test_heavy_weights_on_a_continuum_are_no_evidence(four, rng):
    for weights in (np.full(4000, 1000), rng.integers(100, size=4000), 1e-9 * rng.random(4000)):
        assert find_levels(four[0], sample_weight=weights).shape == (4,)


def test_whole_numbers_need_only_their_histogram(four):
    codes = np.tile((20 * four[0]).round().astype("i1"), 1000)
    find_levels(codes[:100])
    tracemalloc.start()
    shape, peak = find_levels(codes).shape, tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert shape == (4,) and peak < 2.5 * len(codes)


class TestShape:
    def test_keeps_the_clearest_valleys(self, four):
        assert 2.4 < find_levels(four[0], shape=2).boundaries[0][1] < 3.6
        assert find_levels(four[0], max_cells=2) == find_levels(four[0], shape=2)

    def test_adds_cuts_to_those_in_valleys(self, four):
        cuts = find_levels(four[0], shape=7).boundaries[0]
        assert len(cuts) == 8 and set(find_levels(four[0]).boundaries[0]) < set(cuts)

    def test_with_no_valley_is_k_means(self, rng):
        np.testing.assert_allclose(
            find_levels(rng.random(5000), shape=3).boundaries[0][1:-1], [1 / 3, 2 / 3], 0.1
        )

    @pytest.mark.parametrize("shape", [(2, 4), (4, 2)])
    def test_gives_the_axes_their_order(self, rng, shape):
        level = rng.integers([2, 4], size=(2000, 2))
        X = rng.normal(level, 0.1) @ [[0.8, 0.6], [-0.6, 0.8]]
        p = find_levels(X, shape=shape)
        assert p.shape == shape and share_right(p.predict(X), level @ [4, 1]) == 1


class TestProjections:
    @pytest.mark.parametrize(("shape", "n_features"), [((20,), 20), ((5, 4), 10), ((3, 3, 2), 4)])
    def test_planted(self, shape, n_features):
        X, y, _ = sepcore.make_separable(6000, shape=shape, n_features=n_features, seed=3)
        p = find_levels(X, max_projections=max(len(shape), 2))
        assert sorted(p.shape) == sorted(shape) and share_right(p.predict(X), y) > 0.995
        assert p.labels.ravel().tolist() == list(range(p.labels.size))
        np.testing.assert_allclose(np.linalg.norm(p.projections, axis=1), 1)
        assert (p.projections.max(axis=1) > -p.projections.min(axis=1)).all()

    @pytest.mark.parametrize("noise", [0, 0.02, 0.25])
    def test_a_grid_beats_the_steep_axis_that_also_parts_its_cells(self, rng, noise):
        z, sent = qam(rng, 3000, noise, side=4)
        z = z * np.exp(0.4j)
        p = find_levels(z)
        assert p.shape == (4, 4) and share_right(p.predict(z), sent) > 0.999

    def test_whole_numbers_at_an_angle(self, rng):
        z, sent = qam(rng, 4000, 0.2, side=4)
        z = (4 * z * np.exp(0.4j)).round()
        assert share_right(find_levels(z).predict(z), sent) > 0.999

    def test_two_clusters_take_one_cut(self, rng):
        assert find_levels(rng.normal(3 * rng.integers(2, size=(2000, 1)), 0.2, (2000, 3))).shape == (2,)

    def test_light_clusters_beside_a_heavy_one(self, rng):
        centres = np.array([[0, 0], [0, 18], [20, 12], [20, 30], [50, 0], [60, 12], [48, 19], [58, 30]])
        X = rng.normal(np.repeat(centres, [20_000, 700, 700, 90, 700, 90, 90, 40], axis=0), [2.0, 1.0])
        assert len(set(find_levels(X).predict(centres))) == 8

    def test_given(self, four, rng):
        X = np.c_[rng.standard_normal(4000), four[0]]
        p = find_levels(X, projections=[[0, -2], [1, 0]])
        assert p.projections.tolist() == [[0, 1], [1, 0]] and (p.predict(X) == four[1]).all()
        assert find_levels(np.c_[four[0], four[0]], projections=[1, 1]).shape == (4,)

    def test_constant_and_repeated_features(self, four):
        X = np.c_[np.ones(4000), four[0], 2 * four[0]]
        assert (find_levels(X).predict(X) == four[1]).all()


def test_one_distinct_row_is_one_cell():
    assert [find_levels(X).shape for X in ([3.0], [3] * 100, np.ones((50, 3)))] == [(1,)] * 3


def test_progress(rng):
    done = []
    find_levels(rng.random((200, 2)), progress=lambda fraction, _: done.append(fraction))
    assert done == sorted(done) and (done[0], done[-1]) == (0, 1)


@pytest.mark.parametrize(
    ("X", "options", "message"),
    [
        ([], {}, "at least one row"),
        (np.r_[np.zeros(200_000), np.nan], {}, r"X\[200000, 0\] is nan"),
        ([1, 1, 2, 2], {"shape": 3}, "3 levels, but X has only 2 distinct values"),
        ([[0, 1], [0, 2], [1, 3]], {"shape": 3, "projections": [1, 0]}, "only 2 distinct values along"),
        ([1, 2], {"shape": 0}, "shape is 0"),
        ([1, 2], {"shape": (2, 2)}, "X has 1 feature"),
        ([[1, 2], [2, 4], [3, 6]], {"shape": (2, 2)}, "varies in only 1 direction"),
        ([[1, 2], [2, 1]], {"shape": 2, "projections": np.eye(2)}, "one per projection"),
        ([1, 2, 3], {"shape": 3, "max_cells": 2}, "max_cells is 2"),
        ([1, 2], {"sample_weight": [1, -1]}, "cannot be negative"),
    ],
)
def test_bad_input(X, options, message):
    with pytest.raises(ValueError, match=message):
        find_levels(X, **options)
