"""predict_proba, predict and llr against the oracle, on mixtures that reach every method."""

import decimal
import pickle
from functools import cache

import numpy as np
import pytest
import soft_oracle as oracle
from scipy.special import logsumexp
from soft_oracle import gray, psk, qam

from sepcore import Mixture
from sepcore._model.soft import chain
from sepcore._model.soft.sides import Part, sums_of

pytestmark = pytest.mark.kernels
RATIO_ERROR, PROBABILITY_ERROR = {"float32": 1e-3, "float64": 1e-9}, {"float32": 1e-5, "float64": 1e-9}


def shuffled_uneven_grid(rng):
    """4 x 3 x 2 with product weights, under a skew that correlates the noise; the bits are in no order."""
    axes = [[-3, -2.5, 0, 4], [0, 1, 5], [-1, 1]]
    places = rng.permutation(np.indices((4, 3, 2)).reshape(3, -1).T)
    points = np.column_stack([np.take(levels, at) for levels, at in zip(axes, places.T, strict=True)])
    skew = rng.normal(size=(3, 3)) + 2 * np.eye(3)
    bits = np.column_stack([places[:, 0] % 2, places[:, 1] == 1, places[:, 0] > 0, places[:, 2]])
    weights = (1 + places).prod(axis=1)
    return Mixture(points @ skew.T + 7, [0.2 * skew @ skew.T] * 24, np.arange(24), weights), bits


def general(rng, r, d=None, spread=1.0):
    roots = rng.normal(size=(7, r, r)) * spread
    covariances = roots @ roots.transpose(0, 2, 1) + 0.01 * spread**2 * np.eye(r)
    projections = None if d is None else rng.normal(size=(r, d))
    weights = [1, 2, 0, 1e-9, 3, 1, 1]
    m = Mixture(rng.normal(size=(7, r)) * 3, covariances, list("cabbcda"), weights, projections=projections)
    return m, gray(4)


def moved(m, bits, change):
    return Mixture(change(m.means), m.covariances, m.labels), bits


CASES = {
    "16-QAM": lambda rng: qam(4, 0.1),
    "16-QAM, drowned": lambda rng: qam(4, 1e3, 1.0),
    "64-QAM, turned": lambda rng: qam(8, 0.03, 0.3),
    "16-QAM, little noise": lambda rng: qam(4, 1e-6, 2.0),
    "16-QAM, tiny noise": lambda rng: qam(4, 1e-30, 0.7),
    "16-QAM, float32 means": lambda rng: moved(*qam(4, 0.05, 0.3), np.float32),
    "16-QAM, nearly a grid": lambda rng: moved(*qam(4, 0.05), lambda z: z + 2e-6 * rng.normal(size=z.shape)),
    "16-QAM, far from zero": lambda rng: moved(*qam(4, 0.2), lambda z: z + 1e6),
    "16-QAM, any bits": lambda rng: (qam(4, 0.2, 0.1)[0], rng.permutation(gray(16))),
    "16-QAM, one axis's bits": lambda rng: (qam(4, 0.2, 0.1)[0], qam(4, 1)[1][:, 3:]),
    "16-QAM, any weights": lambda rng: qam(4, 0.3, weights=rng.uniform(size=16)),
    "16-QAM, projected": lambda rng: qam(4, 0.1, 0.2, projections=rng.normal(size=(2, 9))),
    "uneven grid": shuffled_uneven_grid,
    "PAM in the plane": lambda rng: (Mixture(np.arange(8) * np.exp(1j), 0.04, np.arange(8)), gray(8)),
    "PAM, a level that never wins": lambda rng: (Mixture([0, 1, 2, 3], 1, range(4), [9, 1, 9, 9]), gray(4)),
    "PAM, many bits": lambda rng: (Mixture(np.arange(20), 0.1, np.arange(20)), np.eye(20)),
    "slabs": lambda rng: (Mixture(np.arange(6), 0.3, [0, 1] * 3), [[0], [1]]),
    "8-PSK": lambda rng: psk(8, 0.02),
    "8-PSK, tiny noise": lambda rng: psk(8, 1e-12),
    "one dimension": lambda rng: general(rng, 1),
    "two dimensions": lambda rng: general(rng, 2),
    "projected, tiny noise": lambda rng: general(rng, 3, 5, 1e-7),
    "dependent projections": lambda rng: general(rng, 4, 2),
    "ill-conditioned": lambda rng: (
        Mixture([[0, 0], [1, 1]], [[[1, 1], [1, 1 + 1e-6]]] * 2, [0, 1]),
        gray(2),
    ),
}


def typical_rows(m, rng, n):
    picks = rng.integers(len(m.means), size=n)
    noise = np.linalg.cholesky(m.covariances)[picks] @ rng.normal(size=(n, m.means.shape[1], 1))
    return features(m, m.means[picks] + noise[:, :, 0])


def features(m, z):
    return z if m.projections is None else z @ np.linalg.pinv(m.projections).T


def hard_rows(m, rng):
    """Typical rows, rows between means and halfway, and far ones: in any direction, and along a feature."""
    first, second = m.means[rng.integers(len(m.means), size=(2, 60))]
    shares = np.r_[rng.uniform(-0.5, 1.5, 40), [0.5] * 20][:, None]
    X = np.vstack([typical_rows(m, rng, 40), features(m, first + shares * (second - first))])
    far = X[:24] * 10.0 ** np.array([1, 2, 4, 7, 12, 30]).repeat(4)[:, None]
    far[::2, 1:] = X[:12, 1:]
    return np.vstack([X, far])


@cache
def case(name, dtype):
    rng = np.random.default_rng(list(name.encode()))
    m, bits = CASES[name](rng)
    X = hard_rows(m, rng).astype(dtype)
    return m, bits, X, oracle.log_densities(m, X, 160)


def fresh(m):
    """A copy that compiles its tables anew, for the kernel set now in use."""
    return pickle.loads(pickle.dumps(m))


def check(m, bits, X, logs):
    dtype = X.dtype.name
    expected = oracle.posteriors(m, logs)
    found = m.predict_proba(X)
    assert found.dtype == dtype and np.abs(found - expected).max() <= PROBABILITY_ERROR[dtype]
    chosen = expected[np.arange(len(X)), np.searchsorted(m.classes, m.predict(X))]
    assert (chosen >= expected.max(axis=1) - 1e-9).all()
    for method in ("exact", "max-log"):
        largest = float(np.finfo(dtype).max)
        expected = np.clip(oracle.log_ratios(m, logs, bits, method), -largest, largest)
        found = m.llr(X, bits, method=method)
        assert found.dtype == dtype
        assert (np.abs(found - expected) / (1 + np.abs(expected))).max() <= RATIO_ERROR[dtype]


@pytest.mark.parametrize("dtype", ["float32", "float64"])
@pytest.mark.parametrize("name", CASES)
def test_against_the_oracle(each_backend, name, dtype):
    m, bits, X, logs = case(name, dtype)
    check(fresh(m), bits, X, logs)


@pytest.mark.parametrize("variance", [5e-324, 1e-300, 1, 1e300])
def test_the_ends_of_float64(each_backend, variance):
    X = np.array([[1.7e308, 0.3], [-1.7e308, 1.7e308], [1e150, -1e-150], [0, 5e-324], [1e-300, 2]])
    uneven = Mixture([[0, 0], [1, 0]], [np.eye(2) * variance, np.diag([2, 1]) * variance], [0, 1])
    for m, bits in (qam(2, variance), qam(2, variance, projections=[[1e9, 1], [0, 3]]), (uneven, gray(2))):
        check(m, bits, X, oracle.log_densities(m, X, 1000))


@pytest.mark.parametrize("method", ["exact", "max-log"])
@pytest.mark.parametrize("variance", [3, 0.1, 3e-3, 1e-4])
@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_tables_hold_everywhere(dtype, variance, method):
    """Finer than any cell, against the formula in long doubles."""
    levels, bits = np.array([-7, -5.5, -3, -1, 0.5, 3, 5, 8]), gray(8)
    x = np.linspace(-14, 14, 20_001).astype(dtype)
    logs = -((x.astype(np.longdouble)[:, None] - levels) ** 2) / (2 * variance)
    add = np.logaddexp.reduce if method == "exact" else np.max
    expected = np.column_stack([add(logs[:, one == 0], 1) - add(logs[:, one == 1], 1) for one in bits.T])
    found = Mixture(levels, variance, np.arange(8)).llr(x, bits, method=method)
    assert (np.abs(found - expected) / (1 + np.abs(expected))).max() <= RATIO_ERROR[dtype]


@pytest.mark.parametrize("variance", [0.1, 30])
def test_a_long_axis_is_tabulated_from_the_levels_nearby(variance):
    rng = np.random.default_rng(0)
    m = Mixture(2 * np.arange(256), variance, np.arange(256), rng.uniform(size=256) ** 8)
    x = np.r_[rng.uniform(-5, 515, 30), 2 * rng.integers(256, size=10) + 1].astype("float32")
    logs = oracle.log_densities(m, x, 30)
    for dtype in ("float32", "float64"):
        check(m, gray(256), x.astype(dtype), logs)


def calls(m, bits):
    return m.predict_proba, m.predict, lambda X, **options: m.llr(X, bits, **options)


@pytest.mark.parametrize("dtype", ["float32", "float64"])
@pytest.mark.parametrize("name", ["64-QAM, turned", "16-QAM, projected", "8-PSK", "dependent projections"])
def test_a_row_has_the_same_bits_in_any_batch_or_layout(each_backend, name, dtype):
    m, bits, X, _ = case(name, dtype)
    picks = np.random.default_rng(0).integers(100, size=70_001)
    picks[5 : 5 + len(X)] = np.arange(len(X))
    for call in calls(fresh(m), bits):
        alone = np.concatenate([call(row[None]) for row in X])
        assert call(X[picks], workers=2).tobytes() == alone[picks].tobytes()
        for layout in (np.asfortranarray(X), X[::-1].copy()[::-1], X.repeat(2, axis=1)[:, ::2]):
            assert call(layout).tobytes() == alone.tobytes()


@pytest.mark.parametrize("dtype", ["int8", "uint8", "int16", "uint16", "int64", "float16"])
def test_other_types_count_as_float64(each_backend, dtype):
    X = np.random.default_rng(0).integers(0, 6, (300, 2)).astype(dtype)
    for call in (*calls(*qam(4, 0.3)), *calls(*qam(4, 1e-20))):
        assert call(X).tobytes() == call(X.astype(float)).tobytes()


@pytest.mark.parametrize("name", ["16-QAM", "16-QAM, projected", "8-PSK", "two dimensions"])
def test_bad_rows(each_backend, name):
    m, bits, good, _ = case(name, "float32")
    m, X = fresh(m), good.copy()
    X[[3, 70, 123], [0, 1, 1]] = np.nan, np.inf, -np.inf
    bad = ~np.isfinite(X).all(axis=1)
    for call in calls(m, bits):
        with pytest.raises(ValueError, match="row 3 of X holds NaN"):
            call(X)
        fill = {"fill_value": m.classes[-1]} if call == m.predict else {}
        expected = call(good)
        expected[bad] = fill.get("fill_value", np.nan)
        np.testing.assert_array_equal(call(X, nan_policy="propagate", **fill), expected)


@pytest.fixture
def stages_of(monkeypatch):
    """Makes a call, and returns how many rows reached each stage, in order."""
    jobs, make = [], chain.Chain.job
    monkeypatch.setattr(chain.Chain, "job", lambda *given: jobs.append(make(*given)) or jobs[-1])

    def run(call, *arguments, **options):
        jobs.clear()
        call(*arguments, **options)
        return jobs[-1].rows_given if jobs else {}

    return run


@pytest.mark.parametrize("dtype", ["float32", "float64"])
@pytest.mark.parametrize("name", CASES)
def test_typical_rows_need_no_exact_arithmetic(stages_of, name, dtype):
    if (name, dtype, np.dtype("g").itemsize) == ("ill-conditioned", "float64", 8):
        pytest.skip("factoring this covariance to 1e-9 needs a type that is wider than double")
    m, bits, _, _ = case(name, dtype)
    X = typical_rows(m, np.random.default_rng(0), 500).astype(dtype)
    for call in calls(fresh(m), bits):
        assert "exact" not in stages_of(call, X)


def interleaved(m, bits):
    return m, bits[:, np.arange(bits.shape[1]).reshape(2, -1).T.ravel()]


def shaped(n_levels, variance):
    points = qam(n_levels, 1)[0].means
    return qam(n_levels, variance, 0.4, weights=np.exp(-(points**2).sum(axis=1) / n_levels**2))


def relabelled(m, bits, rng):
    """The same code with its columns in any order, and some turned over."""
    return m, rng.permutation(bits ^ rng.integers(2, size=bits.shape[1]), axis=1)


def rectangle(rng):
    """8 x 2 levels with different steps, off the origin, and priors that lean to one side."""
    i, q = np.divmod(np.arange(16), 2)
    m = Mixture(2 * i + 5j * q + 3 - 1j, 0.5, weights=np.exp(0.9 * i - 0.1 * i**2 + q))
    return relabelled(m, np.column_stack([gray(8)[i], q]), rng)


LINKS = {
    "QPSK": lambda rng: qam(2, 0.5, 0.2, weights=[1, 2, 3, 6]),
    "16-QAM": lambda rng: interleaved(*qam(4, 0.5)),
    "64-QAM": lambda rng: interleaved(*qam(8, 0.5, 1.0)),
    "256-QAM": lambda rng: interleaved(*qam(16, 0.5, 0.3)),
    "1024-QAM": lambda rng: relabelled(*qam(32, 0.5), rng),
    "rectangle": rectangle,
    "4 digits": lambda rng: qam(4, 0.5, levels=[-2.8461, -0.9487 + 1e-3, 0.9487, 2.8461]),
    "shaped": lambda rng: shaped(16, 0.5),
    "uneven": lambda rng: qam(16, 0.5, 0.1, np.cumsum(rng.uniform(1, 3, 16))),
    "natural bits": lambda rng: (Mixture(2 * np.arange(32), 0.5), np.arange(32)[:, None] >> np.arange(5) & 1),
    "three axes": shuffled_uneven_grid,
    "8-PSK": lambda rng: psk(8, 0.05),
    "scattered": lambda rng: (Mixture(rng.normal(size=(128, 2)) * 9, 0.5), rng.permutation(gray(128))),
    "shaped PSK": lambda rng: (Mixture(psk(32, 1)[0].means, 0.05, weights=rng.uniform(size=32)), gray(32)),
    "measured": lambda rng: (
        Mixture(
            qam(4, 1)[0].means, rng.uniform(0.1, 0.5, (16, 2, 1)) * np.eye(2), weights=rng.uniform(size=16)
        ),
        rng.permutation(gray(16)),
    ),
    "general": lambda rng: general(rng, 3),
}


def dense_logs(m, X, noise_scale):
    """ln(weight × density) in long doubles, up to a term for each row."""
    roots = np.linalg.cholesky(m.covariances)
    white = np.einsum("kij,nkj->nki", np.linalg.inv(roots), X[:, None].astype(np.longdouble) - m.means)
    with np.errstate(divide="ignore"):
        peaks = np.log(m.weights) - np.log(np.diagonal(roots, 0, 1, 2)).sum(axis=1)
    return peaks - (white**2).sum(axis=2) / (2 * np.asarray(noise_scale, np.longdouble)[..., None])


@cache
def link(name):
    """Rows with noise over six decades, and the exact and max-log ratios and the probabilities."""
    rng = np.random.default_rng(list(name.encode()))
    m, bits = LINKS[name](rng)
    noise = (10 ** rng.uniform(-3, 3, 96)).astype("float32")
    sent = m.means[rng.integers(len(m.means), size=(2, len(noise)))]
    # Some rows lie halfway between two means, where ratios have their corners.
    centres = np.where(np.arange(len(noise))[:, None] % 4, sent[0], sent.mean(axis=0))
    X = (centres + rng.normal(size=centres.shape) * np.sqrt(noise / 2)[:, None]).astype("float32")
    logs, positions = dense_logs(m, X, noise), np.searchsorted(m.classes, m.labels)
    ratios = {
        method: np.column_stack(
            [add(logs[:, one == 0], 1) - add(logs[:, one == 1], 1) for one in bits[positions].T]
        )
        for method, add in (("exact", logsumexp), ("max-log", np.max))
    }
    shares = np.exp(logs - logsumexp(logs, 1)[:, None]).astype(float) @ np.eye(len(m.classes))[positions]
    return m, bits, X, noise, ratios, shares


@pytest.mark.parametrize("name", LINKS)
def test_noise_for_each_row(each_backend, name):
    m, bits, X, noise, ratios, shares = link(name)
    m = fresh(m)
    for dtype in ("float32", "float64"):
        found = m.predict_proba(X, noise_scale=noise, dtype=dtype)
        assert found.dtype == dtype and np.abs(found - shares).max() <= PROBABILITY_ERROR[dtype]
    for method, expected in ratios.items():
        for dtype, scale in ("float32", 1), ("float64", -3), ("int8", 4), ("int8", 1000):
            options = {"method": method, "dtype": dtype, "scale": scale}
            found = m.llr(X, bits, noise_scale=noise, **options)
            if dtype == "int8":
                assert (
                    np.abs(found - np.clip(scale * expected, -127, 127)).max() <= 0.76 and found.min() >= -127
                )
            else:
                assert (np.abs(found / scale - expected) / (1 + np.abs(expected))).max() <= RATIO_ERROR[dtype]
            # Another batch, in other types and another layout, changes no bit.
            again = m.llr(
                np.asfortranarray(X[:40:-1], float), bits, noise_scale=noise[:40:-1].astype(float), **options
            )
            assert found.dtype == dtype and again.tobytes() == found[:40:-1].tobytes()


@pytest.mark.parametrize("name", ["64-QAM", "1024-QAM", "shaped", "natural bits"])
def test_a_row_with_little_noise_is_the_same_beside_noisy_ones(each_backend, name):
    """Where all rows have little noise, the kernel skips far steps that it would otherwise mask."""
    m, bits, X, noise, _, _ = link(name)
    m, order = fresh(m), noise.argsort()
    found = m.llr(X[order], bits, noise_scale=noise[order])
    assert found.tobytes() == m.llr(X, bits, noise_scale=noise)[order].tobytes()


def test_most_steps_of_a_mirrored_gray_axis_are_far():
    runs = sums_of((Part(gray(32).astype(bool).tobytes(), tuple(range(5)), is_mirrored=True),), True).runs
    assert runs[runs[:, 1] == 0, 0].sum() <= 24 and runs[:, 0].sum() < 3 * 32


@pytest.mark.parametrize("name", ["QPSK", "16-QAM", "shaped", "general"])
def test_a_null_subcarrier_gives_the_priors_and_is_not_read(name):
    m, bits, X, noise, _, _ = link(name)
    X, noise, positions = X.copy(), noise.copy(), np.searchsorted(m.classes, m.labels)
    X[[3, 4], 0], noise[3:6] = (np.nan, np.inf), np.inf
    assert np.allclose(m.predict_proba(X, noise_scale=noise)[3:6], np.bincount(positions, m.weights))
    for method, add in ("exact", np.sum), ("max-log", np.max):
        expected = [np.log(add(m.weights[one == 0]) / add(m.weights[one == 1])) for one in bits[positions].T]
        assert np.allclose(m.llr(X, bits, method=method, noise_scale=noise)[3:6], expected, atol=1e-6)
    X[7] = np.nan
    with pytest.raises(ValueError, match="row 7 of X holds NaN"):
        m.llr(X, bits, noise_scale=noise)
    assert not m.llr(X, bits, noise_scale=noise, dtype="int8", nan_policy="propagate")[7].any()


@pytest.mark.parametrize("noise_scale", [1e-300, 1e-30, 1e30, 1e300])
def test_a_noise_scale_is_a_wider_covariance_however_extreme(noise_scale):
    for m, bits in qam(2, 1), qam(4, 1, 0.2), psk(8, 1):
        X, wider = typical_rows(m, np.random.default_rng(0), 5), Mixture(m.means, noise_scale)
        for method in ("exact", "max-log"):
            expected = oracle.log_ratios(wider, oracle.log_densities(wider, X, 40), bits, method)
            assert np.allclose(m.llr(X, bits, method=method, noise_scale=noise_scale), expected, 1e-9, 1e-9)


@pytest.mark.parametrize(
    ("name", "options", "stage"),
    [
        ("QPSK", {}, "folds, distance, float32"),
        ("QPSK", {"noise_scale": 0.3, "dtype": "float64"}, "folds, distance, float64"),
        ("16-QAM", {"noise_scale": 0.3, "method": "max-log"}, "folds, distance, float32"),
        ("64-QAM", {"method": "max-log", "dtype": "int8"}, "folds, distance, float32"),
        ("1024-QAM", {"noise_scale": 0.3, "method": "max-log"}, "folds, distance, float32"),
        ("shaped", {"method": "max-log"}, "folds, distance, float32"),
        ("shaped", {"method": "max-log", "noise_scale": 0.3}, "folds, distance, float32"),
        ("rectangle", {"method": "max-log", "dtype": "float64"}, "folds, distance, float64"),
        ("4 digits", {"method": "max-log", "noise_scale": 0.3}, "maxima, distance, float32"),
        ("natural bits", {"method": "max-log"}, "maxima, distance, float32"),
        ("uneven", {"method": "max-log", "dtype": "float64"}, "maxima, distance, float64"),
        ("8-PSK", {"method": "max-log"}, "maxima, linear, float32"),
        ("measured", {"method": "max-log", "noise_scale": 0.3}, "maxima, quadratic, float32"),
        ("three axes", {"method": "max-log"}, "sums, distance, float32"),
        ("256-QAM", {}, "tables, distance, float32"),
        ("three axes", {"dtype": "float64"}, "tables, distance, float64"),
        ("256-QAM", {"noise_scale": 0.3}, "sums, distance, float32"),
        ("8-PSK", {"noise_scale": 0.3}, "sums, linear, float32"),
        ("general", {}, "sums, quadratic, float32"),
        ("8-PSK", None, "nearest, linear, float32"),
        ("256-QAM", None, "levels, distance, float64"),
    ],
)
def test_each_fast_stage_answers_nearly_all_rows(each_backend, stages_of, name, options, stage):
    m, bits, *_ = link(name)
    m, X = fresh(m), typical_rows(m, np.random.default_rng(0), 2000).astype("float32")
    given = stages_of(m.predict, X) if options is None else stages_of(m.llr, X, bits, **options)
    assert given.pop(stage) == len(X) and max(given.values(), default=0) < 0.02 * len(X)


@pytest.mark.parametrize(("d", "each"), [(2, 1), (3, 1), (4, 1), (2, 2)])
def test_the_nearest_of_many_scattered_points_is_found_in_float32(each_backend, stages_of, d, each):
    rng = np.random.default_rng(0)
    m = Mixture(rng.uniform(-1, 1, (600, d)), 1e-6, 90 + np.arange(600) // each)
    X = typical_rows(m, rng, 320).astype("float32")
    assert sum(stages_of(m.predict, X).values()) < 1.1 * len(X)
    assert (m.predict(X) == m.labels[((X[:, None] - m.means) ** 2).sum(axis=2).argmin(axis=1)]).all()


@pytest.mark.parametrize(
    ("labels", "d", "dtype"),
    [
        (np.arange(7), 2, "f8"),
        (np.arange(7, dtype="i2")[::-1], 1, "f4"),
        (np.arange(-3, 4, dtype="i4"), 2, "f4"),
        (np.arange(7, dtype=">u2") * 40, 3, "f4"),
        (np.array([200, 3, 9, 9, 9, 0, 77], "u1"), 2, "f8"),
        (np.arange(7) % 2 == 0, 2, "f4"),
    ],
)
def test_near_ties_go_to_the_more_probable_class(each_backend, labels, d, dtype):
    rng = np.random.default_rng(1)
    m = Mixture(rng.normal(size=(7, d)), 0.01, labels)
    first, second = m.means[rng.integers(7, size=(2, 1500))]
    shares = 0.5 + rng.normal(size=(1500, 1)) * 10 ** rng.uniform(-10, -1, (1500, 1))
    X = (first + (second - first) * shares).astype(dtype)
    logs = dense_logs(m, X, 1)
    shares = np.exp(logs - logsumexp(logs, 1)[:, None]) @ (labels[:, None] == m.classes)
    chosen = shares[np.arange(len(X)), np.searchsorted(m.classes, m.predict(X))]
    assert (chosen >= shares.max(axis=1) - 1e-9).all()


@pytest.mark.parametrize("dtype", ["float32", "float64", "int16"])
@pytest.mark.parametrize("variance", [1e-30, 0.3, 40])
def test_one_feature_is_cut_exactly_where_the_lead_changes(each_backend, monkeypatch, variance, dtype):
    rng = np.random.default_rng(0)
    means, weights = rng.normal(size=9) * 9, np.r_[0, rng.uniform(size=8) ** 4]
    m = Mixture(means, variance, rng.permutation(list("abcdefghi")), weights)
    low, high = np.add(np.triu_indices(8, 1), 1)
    ties = (means[low] + means[high]) / 2 + variance * np.log(weights[low] / weights[high]) / (
        means[high] - means[low]
    )
    x = ties.astype(dtype)
    x = np.concatenate([x + step * np.spacing(x) if x.dtype.kind == "f" else x + step for step in (-1, 0, 1)])
    shares = oracle.posteriors(m, oracle.log_densities(m, x))
    monkeypatch.delattr(chain.Chain, "job")
    chosen = shares[np.arange(len(x)), np.searchsorted(m.classes, m.predict(x))]
    assert (chosen >= shares.max(axis=1) - 1e-9).all()
    assert m.count(x).tolist() == [(m.predict(x) == label).sum() for label in m.classes]


def test_a_corner_between_close_levels_is_within_the_bound():
    m = Mixture([1, 1.00148, 2.00148, 2.00296, 3.00296, 3.00444], 0.00056**2, weights=[1, 5, 2, 9, 3, 1])
    x, ones = np.linspace(1.5005, 1.5025, 4001).astype("float32"), np.array([0, 1, 1, 0, 0, 0], bool)
    logs = dense_logs(m, x[:, None], 1)
    for method, add in ("exact", logsumexp), ("max-log", np.max):
        expected = add(logs[:, ~ones], 1) - add(logs[:, ones], 1)
        assert (
            np.abs(m.llr(x, ones[:, None], method=method)[:, 0] - expected) <= 1e-3 * (1 + np.abs(expected))
        ).all()


@pytest.mark.parametrize("wider", [1, 1.1])
def test_correlated_noise_in_many_dimensions_needs_no_exact_arithmetic(stages_of, wider):
    rng, covariance = np.random.default_rng(0), 0.99 ** np.abs(np.arange(96)[:, None] - np.arange(96))
    m = Mixture(rng.normal(size=(2, 96)) / 50, [covariance, wider * covariance])
    X = typical_rows(m, rng, 30)
    assert "exact" not in stages_of(m.llr, X, [[0], [1]], workers=1)
    assert np.allclose(m.llr(X, [[0], [1]]), -np.diff(dense_logs(m, X, 1)), 1e-9, 1e-9)


@pytest.mark.parametrize(("method", "add"), [("exact", logsumexp), ("max-log", np.max)])
def test_a_wide_grid_is_scored_by_axes_in_float64_even_on_its_borders(stages_of, method, add):
    rng, (m, bits) = np.random.default_rng(0), qam(64, 0.01, 0.3)
    picks = rng.integers(len(bits) - 1, size=24)
    X = (m.means[picks] + m.means[picks + 1]) / 2 + rng.normal(size=(24, 2)) * 1e-3
    logs, options = dense_logs(m, X, 1), {"method": method, "noise_scale": 1.0}
    expected = np.column_stack([add(logs[:, one == 0], 1) - add(logs[:, one == 1], 1) for one in bits.T])
    assert all("distance" in stage for stage in stages_of(m.llr, X, bits, **options))
    assert (np.abs(m.llr(X, bits, **options) - expected) <= 1e-9 * (1 + np.abs(expected))).all()


def test_a_large_bit_map_may_change_between_calls():
    m, bits = qam(128, 0.5)
    X, first = m.means[:3], m.llr(m.means[:3], bits, method="max-log")
    bits[:, 0] ^= 1
    assert np.allclose(m.llr(X, bits, method="max-log"), first * np.r_[-1, [1] * 13])
    bits[bits[:, 0].argmin(), 0] = 2
    with pytest.raises(ValueError, match="is 2; expected 0 or 1"):
        m.llr(X, bits, method="max-log")


def test_exact_arithmetic_ignores_the_callers_decimal_context(stages_of):
    m, x = Mixture([0, 1], 1e-40), [np.nextafter(0.5, 1)]
    with decimal.localcontext(decimal.Context(3, traps=list(decimal.getcontext().traps))):
        assert "exact" in stages_of(m.llr, x, [[0], [1]])
        assert m.llr(x, [[0], [1]])[0, 0] == pytest.approx(-(2.0**-53) / 1e-40, 1e-9)
