"""Partitions in whole numbers, against the original's exact answers."""

import numpy as np
import pytest
from integer_cases import INTEGER_TYPES, every_row, hard_rows, spread_partition, unwarned

from sepcore import Partition, build_network
from sepcore._model.base import replaced
from sepcore.export import quantize, to_c

DTYPES = pytest.mark.parametrize("dtype", INTEGER_TYPES)


def slabs(projection, cuts, margin=1e-3):
    return Partition(projection, [-np.inf, *cuts, np.inf], np.arange(len(cuts) + 1), margin)


def test_by_hand():
    p = Partition(
        [-0.5, 0, 1.5],
        [-99, -1, 2.25, 99],
        list("BAB"),
        1.5,
        classes=list("ABC"),
        feature_names=["x", "y", "z"],
    )
    wanted = Partition(
        [-1, 0, 3],
        [-np.inf, -2, 5, np.inf],
        list("BAB"),
        2,
        classes=list("ABC"),
        feature_names=["x", "y", "z"],
    )
    assert quantize(p, np.int8) == quantize(build_network(p), "int8") == wanted


@DTYPES
@pytest.mark.parametrize("weight", [1.0, -1.0, 0.1, -3.3 / 4096, 1e-300, -7e300])
def test_one_feature_loses_nothing(weight, dtype):
    # Cuts that are products in floating point lie on a whole x, or a rounding to either side of it.
    X, cuts = every_row(dtype, 1), np.sort(weight * np.array([1, 3, 7, 10.5, 30, 77, 126]))
    p = slabs([weight], cuts, abs(weight) / 10)
    q = quantize(p, dtype, weight_bits=2)
    assert q.projections.tolist() == [[np.sign(weight)]]
    np.testing.assert_array_equal(q.predict(X), p.predict(X))


@DTYPES
@pytest.mark.parametrize("bits", [2, 3, 8, 16, 32])
@pytest.mark.parametrize("n_features", [2, 5, 300])
def test_numbers_are_whole_fit_their_bits_and_stay_as_they_are(n_features, bits, dtype):
    p = spread_partition(np.random.default_rng(bits).normal(size=(2, n_features)), (6, 3), dtype)
    q = unwarned(quantize, p, dtype, weight_bits=bits)
    numbers = np.concatenate([q.projections.ravel(), *(edges[1:-1] for edges in q.boundaries)])
    assert (numbers == np.rint(numbers)).all() and np.abs(q.projections).max() < 2 ** (bits - 1)
    assert quantize(q, dtype, weight_bits=bits) == q


def test_the_support_stays_in_the_support():
    p = Partition([0.3, -0.71, 0.113], [-np.inf, -20, 3.3, 40, np.inf], [0, 1, 2, 3], 5)
    X = np.random.default_rng(0).integers(-128, 128, (50_000, 3))
    X, q = X[p.contains(X)], quantize(p, "int8", weight_bits=6)
    assert q.margin[0] > 1 and q.contains(X).all() and (q.predict(X) == p.predict(X)).all()


@pytest.mark.parametrize(("dtype", "baseline"), [("int16", 0), ("uint16", 2048), ("uint16", 50_000)])
@pytest.mark.parametrize("n_samples", [10, 100, 1000])
def test_noisy_traces_keep_their_decisions_on_any_baseline(n_samples, dtype, baseline):
    rng, t = np.random.default_rng(0), np.linspace(0, 1, n_samples)
    pulse = np.exp(-4 * t) - np.exp(-30 * t)
    pulse /= np.linalg.norm(pulse)
    # Levels are three times the noise apart, so many rows lie near a cut.
    X = baseline + np.outer(30 * rng.integers(4, size=5000), pulse) + rng.normal(0, 10, (5000, n_samples))
    X, p = np.rint(X).astype(dtype), slabs(pulse, baseline * pulse.sum() + np.array([15, 45, 75]), 0.1)
    assert np.mean(quantize(p, dtype).predict(X) != p.predict(X)) <= 1e-3


def test_weights_too_small_for_the_bits_become_zero():
    q = quantize(slabs([1e-9, -1, 5e-324, 0], [-3.5, 20.5]), "int16")
    assert (q.projections.tolist(), q.boundaries[0][1:-1].tolist()) == ([[0, -1, 0, 0]], [-3, 21])


@pytest.mark.parametrize(
    ("p", "dtype", "message"),
    [
        (slabs([1.0], [0.4, 0.8, 1.2, 1.6]), "uint16", "collapse in 3 intervals"),
        (slabs([1.0], [0.5, 1.2, 2.4]), "int16", "collapse in 1 interval "),
        (slabs([0.6, 0.7], [-0.3, 0.1, 0.2]), "int16", "collapse in 2 intervals"),
        (slabs([0.6, 0.7], [0.24]), "int16", "within one count of zero"),
        (slabs([1.0], [-1e308, 1e308]), "int8", "no cut is left"),
        (slabs([1e-300], [1e300]), "int16", "no cut is left"),
        (replaced(slabs([1.0], [0.1], 1), feature_range=[[-1.1, 1.3]]), "int16", "-1.1 to 1.3.*not counts"),
        (replaced(slabs([1, 9], [50]), feature_range=[[0, 99], [0, 3.3]]), "uint8", "feature 1 .*not counts"),
    ],
)
def test_a_model_in_other_units_is_refused(p, dtype, message, tmp_path):
    with pytest.raises(ValueError, match=f"{message}.*volts"):
        quantize(p, dtype)
    with pytest.raises(ValueError, match=f"{message}.*volts"):
        to_c(p, tmp_path / "model.h", dtype=dtype)


def test_cuts_out_of_reach_warn_and_change_no_label(tmp_path):
    p, X = slabs([1.0], [-5, 0, 100, 255, 255.5]), every_row("uint8", 1)
    with pytest.warns(UserWarning, match="3 cuts outside") as caught:
        q = quantize(p, "uint8")
        to_c(p, tmp_path / "model.h", dtype="uint8")
    assert [warning.filename for warning in caught] == [__file__] * 2
    assert (q.shape, q.classes.tolist()) == ((3,), p.classes.tolist())
    np.testing.assert_array_equal(q.predict(X), p.predict(X))


def test_the_weights_are_as_wide_as_the_margin_needs():
    rng = np.random.default_rng(0)
    a = rng.normal(size=256) / 16
    p, X = slabs(a, np.arange(-60_000, 60_000, 2), 0.5), rng.integers(-(2**15), 2**15, (4000, 256))
    X = X[p.contains(X)]
    with pytest.warns(UserWarning, match="more than its margin of 0.5"):
        assert (quantize(p, "int16", weight_bits=16).predict(X) != p.predict(X)).any()
    q = quantize(p, "int16")
    assert 2**15 < np.abs(q.projections).max() < 2**23 and (q.predict(X) == p.predict(X)).all()
    assert np.abs(quantize(slabs(a, [0], 100), "int16").projections).max() < 2**15
    with pytest.raises(ValueError, match=r"more than its margin.*floating point"):
        quantize(slabs(a, [5e4], 1e-6), "int16")


@pytest.mark.parametrize(
    "p",
    [
        slabs([1.0], [0.5]),
        slabs([1.0], [-127.5, 127]),
        slabs([0.6, 0.7], [0]),
        slabs([0.6, 0.7], [0.24], margin=30),
        slabs([1.0, 16.0], [0.5, 1.5, 2.5]),
        slabs([1.0], []),
        replaced(slabs([1.0], [0.3]), feature_range=[[-1, 1]]),
        replaced(slabs([0.6133, 0.79], [5, 5.3]), feature_range=[[-90.5, 90]] * 2),
    ],
)
def test_sound_models_in_counts_do_not_warn(p):
    assert quantize(p, "int8").shape == p.shape


def test_a_grid_loses_only_the_intervals_that_are_out_of_reach():
    p = Partition(np.eye(2), [[-500, -200, 0, 9], [-9, 5, 300, 400]], np.arange(9).reshape(3, 3), 0.1)
    q, X = unwarned(quantize, p, "int8"), hard_rows(p, "int8", 300)
    assert q.labels.tolist() == [[3, 4], [6, 7]] and (q.predict(X) == p.predict(X)).all()


@pytest.mark.parametrize(
    ("dtype", "bits", "error", "message"),
    [
        ("int32", 16, ValueError, "expected 'int8'"),
        ("float32", 16, ValueError, "expected 'int8'"),
        (None, 16, ValueError, "expected 'int8'"),
        ("int8", 1, ValueError, "at least 2"),
        ("int8", 33, ValueError, "at most 32"),
        ("int8", 8.0, TypeError, "integer"),
    ],
)
def test_bad_arguments(dtype, bits, error, message, abc):
    with pytest.raises(error, match=message):
        quantize(abc, dtype, weight_bits=bits)
