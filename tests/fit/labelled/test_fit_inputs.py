import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

import sepcore
from sepcore import fit

RNG = np.random.default_rng(0)
LINE = np.linspace(0, 1, 40)
HALVES = (LINE > 0.5).astype(int)


def checked(X, y, **options):
    """Fit, and see that the result tells the truth about the rows."""
    result = fit(X, y, **options)
    p = result.partition
    right = p.predict(X) == np.asarray(y)
    assert result.separable == (right.all() and p.contains(X).all())
    assert result.training_error == pytest.approx(1 - right.mean())
    assert (p.margin > 0).all() and np.isfinite(p.margin).all()
    return result


@pytest.mark.parametrize(
    "pair", [(0, 1e-7), (1.7e9, 1.7e9 + 1), (1e308, 1.7e308), (-1.7e308, 1.7e308), (1e-300, 2e-300)]
)
def test_two_rows_at_any_scale_are_cut_in_the_middle(pair):
    result = checked([[pair[0]], [pair[1]]], [0, 1])
    assert result.separable
    assert result.partition.boundaries[0][1] == pair[0] / 2 + pair[1] / 2


def test_float32_cannot_hold_a_step_of_one_second_in_a_timestamp(tmp_path):
    net = sepcore.build_network(fit([[1.7e9], [1.7e9 + 1]], [0, 1]).partition)
    with pytest.warns(UserWarning, match="float32"):
        sepcore.export.to_onnx(net, tmp_path / "model.onnx", dtype="float32", max_abs=2e9)


@pytest.mark.parametrize("low", [0.0, 1.0, -1e300, 1e-310])
def test_neighbouring_floats_are_parted_but_not_called_separable(low):
    result = checked([[low], [np.nextafter(low, np.inf)]], [0, 1])
    assert result.training_error == 0 and not result.separable


@pytest.mark.parametrize(
    ("X", "y", "shape", "separable"),
    [
        ([[1, 2]], ["a"], (1,), True),
        (RNG.random((20, 3)), [7] * 20, (1,), True),
        (np.ones((5, 2)), [0, 1, 1, 0, 1], (1,), False),
        (np.column_stack([np.full(40, 3.0), LINE]), HALVES, (2,), True),
        (np.column_stack([LINE, LINE, -2 * LINE]), HALVES, (2,), True),
        (RNG.standard_normal((40, 300)) + HALVES[:, None], HALVES, (2,), True),
        (RNG.standard_normal((4, 9)), [0, 1, 2, 3], (4,), True),
        ([[0], [0], [0], [1], [1], [1]], [0, 0, 1, 1, 1, 1], (2,), False),
        ([[0], [1], [2]], [0, 1, 0], (3,), True),
        (np.append(LINE[:-1], 1e300), HALVES, (2,), True),
        (LINE + 1j * LINE[::-1], HALVES, (2,), True),
    ],
    ids=[
        "one row",
        "one class",
        "equal rows",
        "constant",
        "duplicate",
        "wide",
        "all differ",
        "clash",
        "three",
        "outlier",
        "complex",
    ],
)
def test_degenerate_rows_get_a_sensible_model(X, y, shape, separable):
    result = checked(X, y)
    assert (result.partition.shape, result.separable) == (shape, separable)


@pytest.mark.parametrize("seed", range(60))
def test_any_small_table_gets_a_truthful_result(seed):
    rng = np.random.default_rng(seed)
    n, d = rng.integers(1, 25), rng.integers(1, 5)
    wild = rng.choice([-1, 1], (n, d)) * 10 ** rng.uniform(-310, 300, (n, d))
    X = np.where(rng.random((n, d)) < rng.choice([0, 0.1, 0.8]), wild, rng.integers(-2, 3, (n, d)))
    y = rng.integers(rng.integers(1, 5), size=n)
    result = checked(X, y, projections=[None, None, np.eye(d), np.ones(d)][seed % 4])
    assert result.training_error <= 1 - np.bincount(y).max() / n + 1e-12


@pytest.mark.parametrize("names", [["no", "yes"], [False, True], [-5, 2**62], [1.0, 3.0], [b"a", b"b"]])
def test_labels_of_any_kind_come_back(names):
    y = np.array(names)[HALVES]
    predicted = fit(LINE, y).partition.predict(LINE)
    assert predicted.dtype == y.dtype
    np.testing.assert_array_equal(predicted, y)


@pytest.mark.parametrize("make", [pd.DataFrame, pl.DataFrame, pa.table])
def test_tables_keep_their_column_names(make):
    table = make({"noise": RNG.random(40), "signal": LINE + HALVES, "label": np.array(["a", "b"])[HALVES]})
    p = fit(make({name: table[name] for name in ("noise", "signal")}), table["label"]).partition
    assert p.feature_names == ("noise", "signal")
    assert p.predict(table).tolist() == ["a"] * 20 + ["b"] * 20


def test_a_class_without_weight_stays_among_the_classes():
    result = fit([0, 1, 2], ["a", "b", "c"], sample_weight=[1, 0, 2])
    assert result.separable and result.partition.classes.tolist() == ["a", "b", "c"]
    assert result.counts.tolist() == [[1, 0, 0], [0, 0, 2]]


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"X": [[0, 0], [1, np.nan], [2, 2]]}, r"X\[1, 1\] is nan"),
        ({"X": [[0, 0], [1, 1], [np.inf, 2]]}, r"X\[2, 0\] is inf"),
        ({"X": np.empty((0, 2)), "y": []}, "at least one row"),
        ({"X": np.zeros((3, 5000))}, "the limit is 4,096"),
        ({"y": [0, 1]}, r"y has shape \(2,\); expected \(3,\)"),
        ({"y": [0, 0.5, 1]}, r"y\[1\] is 0.5; labels must be classes"),
        ({"y": [0, 1, np.nan]}, r"y\[2\] is nan"),
        ({"X": np.arange(5000), "y": np.arange(5000)}, "labels must be classes"),
        ({"sample_weight": [1, 1]}, r"sample_weight has shape \(2,\)"),
        ({"sample_weight": [1, 1, -2]}, r"sample_weight\[2\] is -2"),
        ({"sample_weight": [1, np.nan, 1]}, r"sample_weight\[1\] is nan"),
        ({"sample_weight": [0, 0, 0]}, "sample_weight is zero at every position"),
        ({"projections": [1, 2, 3]}, r"projections has shape \(3,\); expected \(n, 2\)"),
        ({"projections": [[1, 0], [0, 0]]}, r"projections\[1\] is zero"),
        ({"max_cells": 0}, "max_cells is 0"),
        ({"max_projections": 0}, "max_projections is 0"),
        ({"seed": -1}, "seed is -1"),
    ],
)
def test_bad_input_is_refused_by_name_and_position(change, message):
    with pytest.raises(ValueError, match=message):
        fit(**{"X": [[0, 0], [1, 1], [2, 2]], "y": [0, 1, 1]} | change)
