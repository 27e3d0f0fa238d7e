import tracemalloc

import numpy as np
import pandas as pd
import pint
import pytest
from samples import qam, share_right
from scipy import optimize, stats

import sepcore
from sepcore import find_levels
from sepcore._fit.common.valleys.search import Valleys
from sepcore._fit.levels.search import _within_cells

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
    assert sum(find_levels(draw(rng, size)).shape != (1,) for size in [100] * 190 + [1000] * 10) <= 3
    assert [find_levels(draw(rng, size)).shape for size in (100_000, (100, 10), (3000, 2))] == [(1,)] * 3


def test_false_alarm_is_the_share_of_flat_lumps_that_are_cut(rng):
    samples = rng.random((300, 100))
    often, seldom = (sum(find_levels(x, false_alarm=f).shape != (1,) for x in samples) for f in (0.2, 1e-4))
    assert 20 < often <= 66 and seldom == 0


RECORDED = {
    "volts to three decimals": lambda rng: (rng.normal(2000, 30, 100_000).round() * 3.3 / 4096).round(3),
    "one code in twenty doubled": lambda rng: (0.95 * rng.integers(200, size=300_000)).round(),
    "three significant digits": lambda rng: [float(f"{x:.3g}") for x in rng.normal(1, 0.03, 20_000)],
    "a short run past a power of ten": lambda rng: [
        float(f"{x:.3g}") for x in rng.normal(0.975, 0.01, 20_000)
    ],
    "two neighbouring codes missing": lambda rng: (x := rng.normal(0, 9, 300_000).round())[(x < 3) | (x > 4)],
    "two codes nearly missing": lambda rng: np.searchsorted(
        np.r_[-60:3, 3.9, 4, 4.1, 6:60], rng.normal(0, 9, 100_000)
    ),
    "two starved codes on a slope": lambda rng: np.searchsorted(
        np.r_[-60:9, 9.9, 10, 10.1, 12:60], rng.laplace(0, 4, 200_000)
    ),
    "a missing code near the end of a flat lump": lambda rng: (
        (x := rng.uniform(0, 11, 70_000).round()) + (x > 3)
    ),
    "wide even codes": lambda rng: 2 * ((x := rng.normal(0, 9, 100_000)) // 2) + (x % 2 > 1.8),
    "a meter's two ranges": lambda rng: np.where(
        (x := rng.normal(2, 0.1, 20_000)) < 2, x.round(3), x.round(2)
    ),
    "uneven codes": lambda rng: np.searchsorted(
        np.arange(99) + rng.uniform(-0.2, 0.2, 99), 99 * rng.random(10**5)
    ),
}


@pytest.mark.parametrize("record", RECORDED.values(), ids=RECORDED)
def test_the_quantiser_makes_no_level(record, rng):
    assert find_levels(record(rng)).shape == (1,)


def test_edges_that_are_far_out_make_no_level_in_a_flat_lump(rng):
    for widths in np.diff(np.arange(101) + rng.uniform(-0.4, 0.4, (20, 101))):
        assert find_levels(np.arange(100), sample_weight=rng.poisson(5000 * widths)).shape == (1,)


def test_quantised_levels_are_still_found(rng):
    assert find_levels((0.8 * rng.normal(rng.choice([60, 120, 180], 50_000), 6).round()).round()).shape == (
        3,
    )
    assert find_levels(rng.normal(4 * rng.integers(5, size=5000), 0.3).round()).shape == (5,)
    for step in (1, 0.0196):
        assert find_levels(step * rng.choice([10, 11, 200, 201], 1000)).shape == (2,)


@pytest.mark.parametrize(("apart", "width"), [(4, 0.6), (4.4, 0.75), (5, 0.6), (6, 1.1)])
def test_whole_number_levels_a_few_codes_apart(rng, apart, width):
    centres = apart * np.arange(8) + 0.3
    p = find_levels(rng.normal(rng.choice(centres, 8000), width).round())
    np.testing.assert_allclose(p.boundaries[0][1:-1], centres[1:] - apart / 2, atol=0.75)


@pytest.mark.parametrize("width", [0.2, 0.4, 0.6])
@pytest.mark.parametrize("offset", [0, 0.3, 0.5])
def test_narrow_levels_four_codes_apart(rng, width, offset):
    for k in (2, 4):
        assert find_levels(rng.normal(4 * rng.integers(k, size=300 * k) + offset, width).round()).shape == (
            k,
        )


@pytest.mark.parametrize(("dark", "bright"), [(0.05, 12), (0.3, 6), (0.5, 9), (2, 20)])
def test_dark_and_bright_photon_counts(rng, dark, bright):
    x = rng.poisson(rng.choice([dark, bright], 20_000))
    cut = np.floor((bright - dark) / np.log(bright / dark)) + 0.5
    assert find_levels(x) == find_levels(x, shape=2)
    assert find_levels(x).boundaries[0][1:-1] == pytest.approx([cut], abs=1)


def test_told_of_two_levels_zeros_are_dark_counts(rng):
    x = rng.poisson(rng.choice([0.02, 5.5], 20_000, p=[0.2, 0.8]))
    assert find_levels(x, shape=2).boundaries[0][1] < 2


def test_a_shallow_valley_of_many_counts():
    codes = np.arange(300)
    counts = np.rint(1e6 * np.exp(-codes / 200) * (1 - 0.15 * np.cos(2 * np.pi * codes / 30)))
    assert find_levels(codes, sample_weight=counts).shape == (10,)


HISTOGRAMS = {
    "normalised": lambda counts, noise: counts / counts.sum(),
    "a printed rate": lambda counts, noise: (counts / 7.3).round(2),
    "nearly whole": lambda counts, noise: counts + 1e-15 * noise,
    "less a background": lambda counts, noise: counts + noise,
    "less a background, clipped": lambda counts, noise: (counts + noise + 0.3).clip(0),
}


@pytest.mark.parametrize("change", HISTOGRAMS.values(), ids=HISTOGRAMS)
@pytest.mark.parametrize("n_levels", [1, 5])
@pytest.mark.parametrize("n_bins", [50, 300])
def test_histograms_as_users_have_them(change, n_levels, n_bins, rng):
    counts, edges = np.histogram(rng.normal(rng.integers(n_levels, size=50_000), 0.1), n_bins, (-1, 5))
    p = find_levels(edges[1:], sample_weight=change(counts, rng.poisson(400, n_bins) - 400))
    assert p.predict(np.arange(n_levels)).tolist() == p.labels.tolist() == list(range(n_levels))


@pytest.mark.parametrize("taps", [[1, 1], [1] * 5, [1, 6, 15, 20, 15, 6, 1], np.hanning(12)])
@pytest.mark.parametrize("n_levels", [1, 3])
def test_smoothing_a_histogram_makes_no_level(taps, n_levels, rng):
    counts, edges = np.histogram(rng.normal(7 * rng.integers(n_levels, size=20_000)), 300)
    smoothed = np.convolve(counts, taps / np.sum(taps), "same")
    assert find_levels(edges[1:], sample_weight=smoothed).shape == (n_levels,)


def test_a_light_level_of_a_coarse_density_on_a_pedestal(rng):
    x = np.r_[rng.normal(np.repeat([0, 1, 2, 3], [10**5, 10**5, 10**5, 600]), 0.1), rng.uniform(-1, 4, 5000)]
    density, edges = np.histogram(x, 50, density=True)
    assert find_levels(edges[1:], sample_weight=density).shape == (4,)


def test_a_cut_lies_where_the_densities_cross(rng):
    x = np.r_[rng.normal(-110, 46, 50_000), rng.normal(66, 9, 50_000)]
    crossing = optimize.brentq(lambda t: stats.norm.pdf(t, -110, 46) - stats.norm.pdf(t, 66, 9), 0, 66)
    assert find_levels(x).boundaries[0][1] == pytest.approx(crossing, abs=2)


def test_a_cut_follows_a_tail_that_is_longer_than_a_gaussians(rng):
    tailed = stats.exponnorm(1)
    x = tailed.rvs(100_000, random_state=rng) + np.repeat([0, 9], 50_000)
    crossing = optimize.brentq(lambda t: tailed.pdf(t) - tailed.pdf(t - 9), 2, 9)
    assert find_levels(x).boundaries[0][1] == pytest.approx(crossing, abs=0.4)


def test_rows_spread_between_levels_leave_the_cuts_near_the_middle(rng):
    for _ in range(10):
        x = np.r_[rng.normal(rng.choice([-3, -1, 1, 3], 5000), 0.08), rng.uniform(-4, 4, 100)]
        np.testing.assert_allclose(find_levels(x).boundaries[0][1:-1], [-2, 0, 2], atol=0.25)


def test_the_tail_of_a_wide_level_is_no_level(rng):
    centres, widths = np.r_[-110, np.linspace(40, 460, 15)], np.r_[46, np.full(15, 5)]
    for level in rng.integers(16, size=(5, 150_000)):
        assert find_levels(rng.normal(centres[level], widths[level]).round()).shape == (16,)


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


@pytest.mark.parametrize("step", [1e-9, 1])
def test_twenty_rows_beyond_a_heavy_level(rng, step):
    samples = rng.normal(np.repeat([0, 10], [5000, 20]), 1, (20, 5020))
    assert sum(find_levels((x / step).round()).shape == (2,) for x in samples) >= 18


def test_levels_of_very_unequal_width(rng):
    x = np.r_[rng.normal(0, 0.001, 3000), rng.normal(5, 1, 3000), rng.normal(100, 15, 300)]
    assert find_levels(x).count(x).tolist() == [3000, 3000, 300]


def test_a_gap_outlasts_the_chance_dips_beside_it(rng):
    assert {find_levels(rng.normal(np.repeat([0, 10], 20))).shape for _ in range(100)} == {(2,)}


@pytest.mark.parametrize(("n_levels", "n_rows"), [(300, 30_000), (256, 50_000), (100, 4700)])
def test_many_levels(rng, n_levels, n_rows):
    assert find_levels(rng.normal(rng.integers(n_levels, size=n_rows), 0.1)).shape == (n_levels,)


def test_levels_whose_widths_span_decades(rng):
    centres, widths = [41, 45, 50, 57, 65, 79, 116, 2000], [0.6, 0.2, 0.25, 0.25, 0.35, 0.9, 3.5, 500]
    assert {find_levels(rng.normal(centres, widths, (128, 8)).ravel()).shape for _ in range(30)} == {(8,)}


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
    for weights in (np.full(4000, 1000), rng.integers(100, size=4000), 1e-9 * rng.lognormal(0, 2, 4000)):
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

    @pytest.mark.parametrize("seed", [2, 12])
    def test_a_clear_broad_valley_beats_a_faint_sharp_one(self, seed):
        rng = np.random.default_rng(seed)
        x = np.r_[rng.normal(rng.choice([0, 3.6], 400), 1), rng.normal(8, 0.05, rng.integers(4, 12))]
        assert find_levels(x).shape == (3,)
        assert abs(find_levels(x, shape=2).boundaries[0][1] - 1.8) < 0.5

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
        p = find_levels(X)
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

    def test_a_valley_that_only_more_rows_show_adds_no_axis(self, rng):
        z = np.repeat([0.5, 1.5, 2.5], [90, 110, 90])
        valley = Valleys(
            np.array([1.5]), np.array([20.0]), np.array([[1.0, 2]]), np.array([[[0.0, 1], [2, 3]]])
        )
        assert _within_cells(valley, z, rng.integers(2, size=len(z)))[0] == 0

    def test_two_clusters_take_one_cut(self, rng):
        assert find_levels(rng.normal(3 * rng.integers(2, size=(2000, 1)), 0.2, (2000, 3))).shape == (2,)

    def test_light_clusters_beside_a_heavy_one(self, rng):
        centres = np.array([[0, 0], [0, 18], [20, 12], [20, 30], [50, 0], [60, 12], [48, 19], [58, 30]])
        X = rng.normal(np.repeat(centres, [20_000, 700, 700, 90, 700, 90, 90, 40], axis=0), [2.0, 1.0])
        assert len(set(find_levels(X).predict(centres))) == 8

    def test_as_many_axes_as_the_rows_show(self, rng):
        bits = rng.integers(2, size=(2000, 4))
        X = rng.normal(bits, 0.1)
        assert (find_levels(X).predict(X) == bits @ [8, 4, 2, 1]).all()
        assert len(find_levels(X, max_projections=2).shape) == 2

    @pytest.mark.parametrize(("offset", "angle"), [(7.03, 0), (7, 0.4)])
    def test_rows_on_a_lattice(self, offset, angle):
        square = (np.arange(20) + 1j * np.arange(20)[:, None]).ravel()
        assert find_levels(np.r_[square, square + 50 + 1j * offset] * np.exp(1j * angle) / 19).shape == (2,)

    def test_an_empty_cell_of_a_grid_keeps_its_index(self, rng):
        X = rng.normal(np.repeat([[0, 0], [0, 1], [1, 0]], 300, axis=0), 0.05)
        assert find_levels(X).labels.tolist() == [[0, 1], [2, 3]]

    def test_given(self, four, rng):
        X = np.c_[rng.standard_normal(4000), four[0]]
        p = find_levels(X, projections=[[0, -2], [1, 0]])
        assert p.projections.tolist() == [[0, 1], [1, 0]] and (p.predict(X) == four[1]).all()
        assert find_levels(np.c_[four[0], four[0]], projections=[1, 1]).shape == (4,)

    def test_constant_and_repeated_features(self, four):
        X = np.c_[np.ones(4000), four[0], 2 * four[0]]
        assert (find_levels(X).predict(X) == four[1]).all()


def draw_pinwheel(rng, size):
    """Four long clusters around a round one. No straight cut misses them all."""
    label = np.repeat(np.arange(5), size // 5)
    arms = (rng.normal(8, 3.5, size) + 1j * rng.normal(12, 0.4, size)) * 1j**label
    return np.where(label < 4, arms, rng.normal(0, 1.5, (size, 2)) @ [1, 1j]), label


class TestClusters:
    @pytest.fixture
    def pinwheel(self, rng):
        return draw_pinwheel(rng, 1500)

    def test_one_number_for_shape_counts_clusters(self, rng):
        state = rng.integers(3, size=1500)
        z = 4 * np.exp(2j * np.pi * state / 3) + rng.standard_normal((1500, 2)) @ [1, 1j]
        assert share_right(find_levels(z, shape=3).predict(z), state) > 0.995
        assert find_levels(z, shape=(3,)).shape == find_levels(z, shape=3, max_projections=1).shape == (3,)

    def test_a_light_cluster_beside_two_heavy_ones(self, rng):
        centres = np.array([0, 7, 7 + 11 * np.exp(1j)])
        z = np.repeat(centres, [2000, 2000, 20]) + rng.standard_normal((4020, 2)) @ [1, 1j]
        assert len(set(find_levels(z).predict(centres))) == 3

    def test_the_cells_of_a_cluster_take_the_index_of_the_fullest(self, pinwheel):
        z, label = pinwheel
        p = find_levels(z)
        assert len(p.classes) == 5 < p.labels.size and share_right(p.predict(z), label) > 0.995
        counts = p.count(z).ravel()
        assert all(np.where(p.labels.ravel() == each, counts, 0).argmax() == each for each in p.classes)

    def test_new_rows_get_their_clusters_labels(self, rng):
        label = rng.integers(12, size=(2, 1000))
        seen, new = np.exp(2j * np.pi * label / 12) + rng.normal(0, 0.04, (2, 1000, 2)) @ [1, 1j]
        assert share_right(find_levels(seen).predict(new), label[1]) > 0.995

    @pytest.mark.parametrize("limit", [{"max_cells": 1}, {"max_cells": 3}, {"max_projections": 1}])
    def test_limits_are_hard(self, pinwheel, limit):
        p = find_levels(pinwheel[0], **limit)
        assert p.labels.size <= limit.get("max_cells", 99) and len(p.shape) <= limit.get("max_projections", 2)

    @pytest.mark.parametrize("size", [1500, 5000])
    def test_heavy_rows_are_no_clusters(self, rng, size):
        z, label = draw_pinwheel(rng, size)
        assert share_right(find_levels(z, sample_weight=rng.lognormal(0, 1.5, size)).predict(z), label) > 0.98

    def test_glitches_are_no_clusters(self, pinwheel, rng):
        z, label = pinwheel
        p = find_levels(np.r_[z, 1e30, -1e9j, rng.uniform(-40, 40, (15, 2)) @ [1, 1j]])
        assert len(p.classes) == 5 and share_right(p.predict(z), label) > 0.99


def test_the_model_remembers_range_and_units(four):
    x = four[0]
    p = find_levels(pint.Quantity(np.r_[x, 999_999], "mV"))
    assert p.feature_range.tolist() == [[x.min(), x.max()]] and p.units == ("mV",)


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
        (np.arange(20.0) ** 2 % 7, {"sample_weight": np.r_[-1, np.full(19, 2)]}, "cannot be negative"),
        *(([1, 2], {"false_alarm": rate}, "expected a share") for rate in (0, 5, np.nan, "1%", None)),
    ],
)
def test_bad_input(X, options, message):
    with pytest.raises(ValueError, match=message):
        find_levels(X, **options)


@pytest.mark.parametrize(("offset", "decimals"), [(1e7, 4), (5e9, 0), (10, 10)])
def test_readings_close_around_a_round_number(rng, offset, decimals):
    level, spacing = rng.integers(3, size=3000), 100 * 10.0**-decimals
    x = np.round(offset + spacing * rng.normal(level, 0.1), decimals)
    p = find_levels(x)
    assert (p.predict(x) == level).all()
    assert sepcore.describe_levels(p, x)["width_0"] == pytest.approx(spacing / 10, rel=0.15)


@pytest.mark.parametrize("width", [2, 5, 10])
def test_codes_that_were_rotated(rng, width):
    state = rng.integers(2, size=4000)
    z = (width * rng.normal(np.outer(state, [8, 5]))).round() @ [1, 1j] * np.exp(0.3j)
    assert share_right(find_levels(z).predict(z), state) == 1


def test_densities_in_logarithmic_bins(rng):
    ohms = 10 ** rng.normal(rng.integers(3, 7, 20_000), 0.1)
    density, edges = np.histogram(ohms, np.geomspace(1e2, 1e7, 200), density=True)
    p = find_levels(np.sqrt(edges[1:] * edges[:-1]), sample_weight=density)
    assert p.predict([1e3, 1e4, 1e5, 1e6]).tolist() == [0, 1, 2, 3]


def test_percentages_with_one_decimal(rng):
    for shares in rng.dirichlet(np.full(8, 8), 10):
        counts = np.histogram(rng.normal(rng.choice(8, 20_000, p=shares), 0.11), 100)[0]
        assert find_levels(np.arange(100), sample_weight=np.round(counts / 200, 1)).shape == (8,)


def test_an_empty_code_to_which_the_counts_fall_is_a_floor():
    counts = np.tile([56, 284, 70, 2, 108, 420, 109, 0], 3)
    assert find_levels(np.repeat(np.arange(24), counts)).shape == (6,)


@pytest.mark.parametrize(("count", "noise"), [(64, 0.2), (16, 0.1), (200, 0.15)])
def test_levels_whose_noise_is_under_a_code(rng, count, noise):
    level = rng.integers(count, size=100 * count)
    x = rng.normal(100.37 * level, noise).round()
    assert (find_levels(x).predict(x) == level).all()


@pytest.mark.parametrize("total", [1, 4531, 7.3])
def test_peaks_of_two_or_three_bins(total):
    counts = np.zeros(100)
    counts[[10, 11, 30, 31, 32, 55, 56, 80, 81]] = 612, 498, 97, 905, 143, 704, 431, 388, 753
    p = find_levels(0.037 * np.arange(100), sample_weight=counts / total)
    assert p.predict(0.037 * np.flatnonzero(counts)).tolist() == [0, 0, 1, 1, 1, 2, 2, 3, 3]


def test_an_overload_code_in_one_feature(rng):
    for angle in rng.uniform(0, 2 * np.pi, 3):
        state = rng.integers(3, size=1500)
        z = np.exp(1j * (angle + 2 * np.pi * state / 3))
        X = rng.normal(np.c_[z.real, z.imag], 0.12)
        X[:30, 0] = np.finfo("f4").max
        assert share_right(find_levels(X).predict(X[30:]), state[30:]) == 1


def test_three_significant_digits_are_no_unit_of_counting(rng):
    for count in (1510, 2075, 3905, 7462):
        counts = np.histogram(np.r_[rng.normal(size=count - 400), rng.uniform(-9, 9, 400)], 238)[0]
        assert find_levels(
            np.arange(238), sample_weight=[float(f"{c / count:.3g}") for c in counts]
        ).shape == (1,)


def test_dark_counts_beside_a_dim_level():
    counts = np.rint(1600 * (stats.poisson.pmf(range(25), 0.03) + stats.poisson.pmf(range(25), 7)))
    assert find_levels(np.repeat(np.arange(25), counts.astype(int))).predict([0, 3, 7]).tolist() == [0, 1, 1]


def test_differences_of_large_floats_keep_their_step(rng):
    level = rng.integers(2, size=2000)
    stamps = 1.7e9 + np.r_[0, rng.normal(20 + 20 * level, 2).round().cumsum()] / 1000
    assert (find_levels(np.diff(stamps)).predict(np.diff(stamps)) == level).all()
    tare = rng.uniform(10, 200, 2000).round(1)
    assert find_levels(rng.normal(tare + 5, 0.4).round(1).astype("f4") - tare.astype("f4")).shape == (1,)


def test_a_few_uneven_values_of_unequal_shares_are_levels():
    assert find_levels(np.repeat([1.2, 1.8, 2.5, 3.3], [800, 600, 400, 200])).shape == (4,)


def test_weights_of_rows_in_twentieths_are_no_counts(rng):
    x = rng.normal(0, 20, 500).round()
    assert find_levels(x, sample_weight=rng.integers(7, 60, 500) / 20).shape == (1,)


def test_counts_in_bins_of_an_octave_stay_counts():
    counts = np.array([1, 20, 400, 900, 400, 20, 1, 0, 0, 0, 0, 0, 0, 0])
    p = sepcore.Partition([1.0], [-np.inf, np.inf], [0], 1)
    assert sepcore.describe_levels(p, 2.0 ** np.arange(14), sample_weight=counts)["rows"] == counts.sum()
