"""Each fit is judged by its log loss on new rows, beside that of the distribution that drew them."""

import numpy as np
import pytest
from scipy import stats
from scipy.special import softmax
from soft_oracle import psk, qam

from sepcore import Mixture, Partition, build_network, calibrate, fit_mixture, make_separable, mixture_error

OPEN = [-np.inf, np.inf]


def levels(cuts, labels=None, **options):
    labels = np.arange(len(cuts) + 1) if labels is None else labels
    return Partition(
        [1.0], [-np.inf, *cuts, np.inf], labels, 1e-3 * min(np.ptp([*cuts, cuts[0] + 1]), 100), **options
    )


def square(n):
    edges = [-np.inf, *np.arange(2.0 - n, n - 1, 2), np.inf]
    return Partition(np.eye(2), [edges, edges], np.arange(n * n).reshape(n, n), 0.1)


def draw(m, n, rng):
    picks = rng.choice(len(m.weights), n, p=m.weights)
    noise = np.linalg.cholesky(m.covariances)[picks] @ rng.normal(size=(n, m.means.shape[1], 1))
    return m.means[picks] + noise[:, :, 0], m.labels[picks]


def log_loss(probabilities, y):
    return -np.log(probabilities[np.arange(len(y)), y] + 1e-300).mean()


def excess(p, truth, n, seed=0):
    """The fit, and how many times the truth's log loss it has."""
    rng = np.random.default_rng(seed)
    m, (X, y) = calibrate(p, *draw(truth, n, rng)), draw(truth, 40_000, rng)
    return m, log_loss(m.predict_proba(X), y) / log_loss(truth.predict_proba(X), y)


@pytest.mark.parametrize("seed", range(3))
def test_plain_noise_gives_one_gaussian_a_class_and_one_covariance(seed):
    truth, _ = qam(4, 0.2, weights=np.arange(8, 24))
    m, ratio = excess(square(4), truth, 8000, seed)
    assert m.labels.tolist() == list(range(16)) and ratio < 1.02
    assert (m.covariances == m.covariances[0]).all() and np.allclose(
        m.covariances, truth.covariances, 0, 0.012
    )
    assert np.allclose(m.means, truth.means, 0, 0.12) and np.allclose(m.weights, truth.weights, 0, 0.012)


def test_unequal_noise():
    truth = Mixture([0, 1, 3], [1e-6, 0.2, 1], [0, 1, 2])
    m, ratio = excess(levels([0.01, 1.8]), truth, 3000)
    assert ratio < 1.02 and m.covariances.ravel() == pytest.approx([1e-6, 0.2, 1], 0.3)


def test_decayed_shots():
    centres = np.array([0, 6, 3 + 5j])
    truth = Mixture(centres[[0, 1, 2, 0, 1]], 1, [0, 1, 2, 1, 2], [1, 0.95, 0.9, 0.05, 0.1])
    m, ratio = excess(fit_mixture(centres, 1, [0, 1, 2]), truth, 9000)
    assert ratio < 1.02 and m.predict_proba([0j])[0, 1] == pytest.approx(0.05 / 1.05, abs=0.012)


@pytest.mark.parametrize(("freedom", "n", "most"), [(3, 600, 1.12), (1, 30_000, 1.05)])
def test_heavy_tails(freedom, n, most):
    rng = np.random.default_rng(0)
    y = rng.integers(3, size=n + 40_000)
    x = 6 * y + rng.standard_t(freedom, len(y))
    truth = softmax(stats.t.logpdf(x[n:, None] - [0, 6, 12], freedom), axis=1)
    m = calibrate(levels([3, 9]), x[:n], y[:n])
    assert log_loss(m.predict_proba(x[n:]), y[n:]) < most * log_loss(truth, y[n:])


@pytest.mark.parametrize("step", [1, 16, 0.1])
def test_rounded_readings(step):
    rng = np.random.default_rng(0)
    y = rng.integers(3, size=46_000)
    centres, spreads = np.array([0, 2.2, 5]), np.array([0.05, 0.6, 0.8])
    x = np.round(rng.normal(centres[y], spreads[y]))
    edges = stats.norm.cdf(x[6000:, None, None] + [[-0.5], [0.5]], centres, spreads)
    truth = np.diff(edges, axis=1)[:, 0]
    m = calibrate(levels([0.5 * step, 3.5 * step]), step * x[:6000], y[:6000])
    assert m.covariances.min() > 0.99 * step**2 / 12
    found = log_loss(m.predict_proba(step * x[6000:]), y[6000:])
    assert found < 1.05 * log_loss(truth / truth.sum(axis=1, keepdims=True), y[6000:])


def test_a_class_in_many_regions():
    labels = np.arange(30) % 2
    m, ratio = excess(levels(np.arange(29) + 0.5, labels), Mixture(np.arange(30), 0.04, labels), 3000)
    assert len(m.means) == 30 and ratio < 1.1


def test_cells_that_touch_may_each_hold_a_cluster():
    X, y, p = make_separable(4000, shape=(3, 3, 2, 2), n_features=6, n_classes=2, margin=0.3, seed=0)
    assert np.mean(calibrate(p, X[:2000], y[:2000]).predict(X[2000:]) == y[2000:]) > 0.99


def test_classes_with_few_rows_or_none():
    """Of 64 symbols, 90 pilots miss a quarter."""
    truth, _ = qam(8, 0.1)
    m, ratio = excess(square(8), truth, 90)
    assert m.classes.tolist() == m.predict(truth.means).tolist() == list(range(64))
    assert ratio < 15 and m.covariances[:, 0, 0] == pytest.approx(0.1, 0.5)


def test_a_class_with_no_rows_at_an_open_end_or_with_no_cell():
    p = levels([1, 3], ["a", "b", "c"], classes=["a", "b", "c", "d"], feature_names=["volts"])
    m = calibrate(build_network(p), np.random.default_rng(0).normal([0, 2], 0.2, (200, 2)).ravel())
    assert (m.classes.tolist(), m.feature_names) == (["a", "b", "c", "d"], ("volts",))
    assert m.predict([0, 2, 4]).tolist() == ["a", "b", "c"]
    assert 0 < m.predict_proba(np.linspace(-5, 9, 99))[:, 3].max() < 0.01


@pytest.mark.parametrize(("shares", "variances"), [([1, 1], [1, 1]), ([4, 1], [1, 1]), ([1, 1], [0.4, 1.8])])
def test_without_labels_the_claimed_error_is_honest(shares, variances):
    truth, rng = Mixture([0, 3], variances, weights=shares), np.random.default_rng(0)
    m, (X, y) = calibrate(levels([1.5]), draw(truth, 8000, rng)[0]), draw(truth, 20_000, rng)
    assert 1 - m.predict_proba(X).max(axis=1).mean() == pytest.approx(np.mean(m.predict(X) != y), 0.2)


@pytest.mark.parametrize(
    "x", [[0.3], [0.3] * 50, [0, 2] * 50, [0.1, 2.1] * 50, [0.1, 0.2], [0, 0.1, 2, 2.1, 1e300]]
)
def test_rows_with_no_spread_to_speak_of(x):
    p = levels([1])
    m = calibrate(p, x)
    assert np.array_equal(m.predict(x), p.predict(x)) and np.isfinite(m.llr([-5, 1, 5], [[0], [1]])).all()


@pytest.mark.parametrize(("scale", "offset"), [(1e15, 0), (1e-12, 0), (1, 1e9)])
def test_units_and_a_wild_row_do_not_matter(scale, offset):
    X, y = draw(Mixture([0, 2], 0.3, [0, 1]), 2000, np.random.default_rng(0))
    expected = calibrate(levels([1]), X, y).predict_proba(X)
    p = Partition([1.0], [-np.inf, scale + offset, np.inf], [0, 1], scale / 10)
    m = calibrate(p, np.append(X, 1e12) * scale + offset, np.append(y, 0))
    assert np.abs(m.predict_proba(X * scale + offset) - expected).max() < 0.02


def test_dependent_projections():
    truth, _ = psk(8, 0.03)
    p = fit_mixture(truth)
    m, ratio = excess(p, truth, 4000)
    assert len(p.shape) == 4 and np.array_equal(m.projections, p.projections) and ratio < 1.05
    assert mixture_error(p, m).error == pytest.approx(mixture_error(p, truth).error, 0.15)
    X, y = draw(truth, 400, np.random.default_rng(0))
    for first_absent in range(8):
        seen = (y - first_absent) % 8 > 1
        assert calibrate(p, X[seen], y[seen]).predict(truth.means).tolist() == list(range(8))


def test_a_projection_along_which_nothing_varies():
    p = Partition(np.eye(2), [[-np.inf, 1, np.inf], OPEN], [[0], [1]], 0.1)
    x, y = draw(Mixture([0, 2], 0.3, [0, 1]), 2000, np.random.default_rng(0))
    X = np.column_stack([x, np.full(2000, 0.7)])
    assert np.allclose(
        calibrate(p, X, y).predict_proba(X), calibrate(levels([1]), x, y).predict_proba(x), 0, 0.02
    )


@pytest.mark.parametrize(
    ("X", "y", "error", "message"),
    [
        ([], None, ValueError, "at least one row"),
        ([0, np.nan], None, ValueError, r"X\[1, 0\] is nan"),
        ([[0, 1]], None, ValueError, r"X has shape \(1, 2\)"),
        ([-1e200, 1e200], None, ValueError, "too large or too small"),
        ([0, 1], [0], ValueError, r"y has shape \(1,\)"),
        ([0, 1], [0, 7], ValueError, r"y\[1\] is 7"),
        ([0, 1], ["0", "1"], TypeError, "y holds strings"),
    ],
)
def test_bad_input(X, y, error, message):
    with pytest.raises(error, match=message):
        calibrate(levels([1]), X, y)


@pytest.mark.parametrize("given", [True, False])
def test_two_pilots_a_point_cost_little(given):
    truth, rng = qam(16, 0.2)[0], np.random.default_rng(0)
    (pilots, sent), (X, y) = draw(truth, 500, rng), draw(truth, 5000, rng)
    pilots[0] = 100
    m = calibrate(square(16), pilots, sent, points=truth.means if given else None)
    assert len(m.means) == 256 and (m.covariances == m.covariances[0]).all() and np.ptp(m.weights) == 0
    assert log_loss(m.predict_proba(X), y) < log_loss(truth.predict_proba(X), y) + 0.02


def test_points_with_no_labels():
    truth = qam(4, 0.3)[0]
    m = calibrate(square(4), draw(truth, 4000, np.random.default_rng(0))[0], points=10 * truth.means)
    assert np.allclose(m.means, truth.means, 0, 0.06) and np.allclose(
        m.covariances, truth.covariances, 0, 0.03
    )


def test_priors_and_weights():
    X, y = draw(Mixture([0, 30], 100, weights=[3, 1]), 4000, np.random.default_rng(0))
    p, (table, counts) = levels([15]), np.unique(np.column_stack([X.round(), y]), axis=0, return_counts=True)
    whole = calibrate(p, X.round(), y)
    binned = calibrate(
        p, np.append(table[:, 0], 90), np.append(table[:, 1], 0).astype(int), sample_weight=[*counts, 0]
    )
    assert np.allclose(binned.predict_proba(X), whole.predict_proba(X), 0, 0.005)
    assert whole.weights == pytest.approx([0.75, 0.25], abs=0.02)
    assert calibrate(p, X, y, priors="equal").weights == pytest.approx([0.5, 0.5])
    assert calibrate(p, X, y, priors={0: 1, 1: 9}).weights == pytest.approx([0.1, 0.9])


@pytest.mark.parametrize("labelled", [False, True])
def test_a_frequent_no_data_code(labelled):
    rng = np.random.default_rng(0)
    X, y = draw(Mixture([0, 1, 2], 0.025), 3000, rng)
    m = calibrate(
        levels([0.5, 1.5]), np.where(rng.random(X.shape) < 0.3, 999999999, X), y if labelled else None
    )
    assert np.mean(m.predict(X) != y) < 0.004 and m.feature_range[0, 1] < 3


@pytest.mark.parametrize("spread", [0.01, 1])
def test_a_class_that_is_told_by_a_no_data_code(spread):
    rng = np.random.default_rng(0)
    y = rng.choice(3, 300, p=[0.1, 0.8, 0.1])
    x = np.choose(y, [rng.normal(0, spread, 300), rng.normal(100, 1, 300), 9.9e37])
    assert (calibrate(levels([50, 1e6]), x, y).predict(x) == y).all()


@pytest.mark.parametrize("gain", [1, -0.37])
def test_photon_counts_keep_the_dark_tail_without_labels(gain):
    rng = np.random.default_rng(0)
    y = rng.integers(2, size=23_000)
    x = rng.poisson(np.where(y, 8, 1.6))
    m = calibrate(levels([3.5 * gain], [0, 1] if gain > 0 else [1, 0]), gain * x[:3000])
    truth = softmax(stats.poisson.logpmf(x[:, None], [1.6, 8]), axis=1)
    assert log_loss(m.predict_proba(gain * x), y) < 1.1 * log_loss(truth, y)


def test_a_rare_long_tail_is_promised():
    rng = np.random.default_rng(0)
    y = rng.integers(2, size=404_000)
    x = y + rng.normal(0, 0.1, len(y)) + (rng.random(len(y)) < 0.03) * rng.laplace(0, 0.15, len(y))
    llr = calibrate(levels([0.5]), x[:4000], y[:4000]).llr(x, [[0], [1]])[:, 0]
    sure = np.abs(llr) > 8
    assert np.sum(sure & ((llr < 0) != y)) < 3 * np.sum(1 / (1 + np.exp(np.abs(llr[sure])))) + 3


@pytest.mark.parametrize("column", ["flag", "dead"])
def test_no_noise_is_invented_for_a_flag_or_a_dead_column(column):
    rng = np.random.default_rng(0)
    y = (rng.random(4000) < 0.1).astype(int)
    other = rng.integers(2, size=4000) * (column == "flag") + 1.0
    X = np.column_stack([rng.normal(0.1 * y, 0.03) + other, other])
    m = calibrate(Partition([1.0, -1], [-np.inf, 0.07, np.inf], [0, 1], 0.001), X, y)
    assert m.covariances.ravel() == pytest.approx(0.03**2, 0.1)


@pytest.mark.parametrize("decimals", [1, 15])
def test_copies_of_rows_are_no_further_evidence(decimals):
    X, y = draw(Mixture([0, 2, 4], [0.2, 0.3, 0.6]), 90, np.random.default_rng(0))
    X = X.round(decimals)
    once, thrice = (calibrate(levels([1, 3]), X.repeat(times, 0), y.repeat(times)) for times in (1, 3))
    assert np.allclose(once.predict_proba(X), thrice.predict_proba(X), 0, 0.01)


def test_classes_that_are_no_clusters_are_decided_as_the_partition_does():
    """Parts pass if three tests lie within limits."""
    labels = np.zeros((3, 3, 3), int)
    labels[1, 1, 1] = 1
    p = Partition(np.eye(3), [[-np.inf, -1.3, 1.3, np.inf]] * 3, labels, 0.001)
    X, fresh = np.random.default_rng(0).normal(size=(2, 1500, 3))
    assert np.mean(calibrate(p, X, p.predict(X)).predict(fresh) != p.predict(fresh)) < 0.02


@pytest.mark.parametrize("labelled", [False, True])
def test_levels_that_span_decades(labelled):
    rng = np.random.default_rng(0)
    y = rng.integers(8, size=2200)
    x = np.exp(rng.normal(1.3 * y, 0.18))
    m = calibrate(levels(np.exp(1.3 * np.arange(0.5, 7))), x[:200], y[:200] if labelled else None)
    assert log_loss(m.predict_proba(x), y) < 0.08


def test_skewed_levels_keep_their_tails_without_labels():
    rng = np.random.default_rng(0)
    y = rng.integers(4, size=4500)
    x = np.exp(rng.normal(2.2 * y, 0.4))
    assert np.mean(calibrate(levels(np.exp(2.2 * np.arange(0.5, 3))), x[:500]).predict(x) != y) < 0.012


def test_names_units_and_range_are_kept():
    p = levels([1], feature_names=["v"], units=["mV"], feature_range=[[-10, 1.5]])
    m = calibrate(p, [0, 0.2, 1.9, 2.1], [0, 0, 1, 1])
    assert (m.feature_names, m.units, m.feature_range.tolist()) == (("v",), ("mV",), [[-10, 2.1]])


def test_too_many_regions_with_no_rows():
    with pytest.raises(ValueError, match="69,930 regions of classes that have no rows are too many"):
        calibrate(levels(np.arange(69_999) + 0.5, np.arange(70_000) % 1000), [0, 0.1], [0, 0])


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"priors": "flat"}, 'expected "equal" or a mapping'),
        ({"priors": {0: 1}}, "no prior for the class"),
        ({"priors": {0: 1, 1: 1, 2: 1}}, "has the label"),
        ({"priors": {0: 1, 1: -1}}, r"priors\[1\]"),
        ({"points": {0: 1, 5: 2}}, "no point for the model's class"),
        ({"points": [0, 1], "sample_weight": [1, 0]}, "at least two classes"),
        ({"sample_weight": [1, -1]}, "cannot be negative"),
    ],
)
def test_bad_options(options, message):
    with pytest.raises(ValueError, match=message):
        calibrate(levels([1]), [0, 2], [0, 1], **options)


@pytest.mark.parametrize("projections", [np.eye(2), np.eye(2)[::-1]])
def test_pilots_on_a_line_take_their_handedness_from_the_partition(projections):
    rng, edges = np.random.default_rng(0), [-np.inf, -2, 0, 2, np.inf]
    p = Partition(projections, [edges, edges], np.arange(16).reshape(4, 4), 0.1)
    points = np.add.outer([-3, -1, 1, 3], [-3j, -1j, 1j, 3j]).ravel()
    places = np.c_[points.real, points.imag] @ projections
    sent = rng.choice([0, 15], 200)
    for given in (points, points.conj(), -points):
        m = calibrate(p, rng.normal(places[sent], 0.2), sent, points=given)
        assert m.predict(places).tolist() == list(range(16))


@pytest.mark.parametrize("absent", range(4))
def test_the_tails_in_an_empty_cell_are_no_class(absent):
    rng = np.random.default_rng(absent)
    x = rng.normal(rng.choice(np.delete(range(4), absent), 3000), 0.22)
    m = calibrate(levels([0.5, 1.5, 2.5]), x, priors="equal")
    assert m.means[np.argsort(m.labels), 0] == pytest.approx(range(4), abs=0.05)


def test_other_classes_tails_do_not_place_a_class_with_no_rows():
    rng = np.random.default_rng(0)
    y = rng.choice([0, 1, 3], 1500)
    m = calibrate(levels([0.5, 1.5, 2.5]), rng.normal(y, 0.2), y)
    assert m.means[m.labels == 2, 0] == pytest.approx([2])


def test_a_light_class_may_lose_most_of_its_cell_to_heavy_neighbours():
    rng = np.random.default_rng(0)
    y = rng.choice(3, 30_000, p=[0.44, 0.12, 0.44])
    x = rng.normal(y, 0.42)
    m = calibrate(levels([0.15, 1.85]), x)
    claimed = 1 - m.predict_proba(x).max(axis=1).mean()
    assert claimed == pytest.approx(np.mean(m.predict(x) != y), rel=0.2)


@pytest.mark.parametrize("known", [True, False])
def test_a_few_rows_leave_a_narrow_level_its_tail(known):
    y = np.repeat([0, 1], 30)
    x = np.where(y, 10, 1) * (1 + 0.2 * np.tile(stats.norm.ppf((np.arange(30) + 0.5) / 30), 2))
    assert calibrate(levels([3]), x, y if known else None).predict([2.2]).tolist() == [0]


def test_two_shots_for_each_state_of_five_qubits():
    p = Partition(np.eye(5), [[-np.inf, 0.5, np.inf]] * 5, np.arange(32).reshape([2] * 5), 0.1)
    y = np.tile(np.arange(32), 100)
    X = np.random.default_rng(0).normal(y[:, None] >> np.arange(5)[::-1] & 1, 1 / 6)
    assert np.mean(calibrate(p, X[:64], y[:64]).predict(X) != y) < np.mean(p.predict(X) != y) + 0.005
