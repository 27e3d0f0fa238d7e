"""count and confusion, against NumPy's own counting."""

import tracemalloc

import numpy as np
import pytest

import sepcore
from sepcore import Partition
from sepcore._runner import run

pytestmark = pytest.mark.kernels


@pytest.fixture(scope="module")
def noisy():
    X, y, p = sepcore.make_separable(200_003, shape=(5, 4), n_features=3, n_classes=6, seed=0)
    return X + np.random.default_rng(0).normal(0, 0.3, X.shape), y, p


def test_by_hand(abc):
    assert abc.count([0.5, 1.0, 1.5, -3.0, 0.0]).tolist() == [3, 2, 0]
    assert abc.confusion([0.5, 1.5, 1.5], ["A", "C", "B"]).tolist() == [[1, 0, 0], [0, 1, 0], [0, 1, 0]]
    assert abc.count([]).tolist() == [0, 0, 0] and not abc.confusion([], []).any()


@pytest.mark.parametrize("workers", [1, 3])
def test_counts_equal_numpys(noisy, workers, monkeypatch):
    monkeypatch.setattr(run, "available_cores", lambda: 8)
    X, y, p = noisy
    edges = [[-np.inf, *b[1:-1], np.inf] for b in p.boundaries]
    counts = p.count(X, workers=workers)
    assert counts.dtype == np.int64
    assert np.array_equal(counts, np.histogramdd(X @ p.projections.T, edges)[0])
    expected = np.zeros((6, 6), int)
    np.add.at(expected, (y, p.predict(X)), 1)
    assert np.array_equal(p.confusion(X, y, workers=workers), expected)
    assert np.array_equal(p.count(X, by="class", workers=workers), expected.sum(axis=0))


@pytest.mark.parametrize(
    "classes",
    [np.int8([-128, 0, 127]), np.uint64([2**64 - 3, 2**64 - 2, 2**64 - 1]), [-(2**62), 0, 2**62],
     [1.0, 2.0, 9.0], ["a", "b", "é"], np.array(["a", "b", "c"], object), [b"x", b"y", b"z"]],
    ids=str,
)  # fmt: skip
def test_any_kind_of_label_and_a_class_without_a_cell(classes):
    classes = np.asarray(classes)
    p = Partition([1.0], [0, 1, 2], classes[[2, 0]], 0.1, classes=classes)
    X, y = np.tile([0.5, 1.5, 1.5, 0.5], 1000), np.tile(classes[[2, 0, 1, 0]], 1000)
    assert p.confusion(X, y).tolist() == [[1000, 0, 1000], [1000, 0, 0], [0, 0, 1000]]
    assert p.count(X, by="class").tolist() == [2000, 0, 2000]


def test_bad_rows_are_refused_or_left_out(abc):
    X, y = [0.5, np.nan, 2.5, np.inf], ["A", "A", "B", "C"]
    for call in (abc.count, lambda X: abc.confusion(X, y)):
        with pytest.raises(ValueError, match="row 1 of X"):
            call(X)
    assert abc.count(X, nan_policy="propagate").tolist() == [1, 0, 1]
    assert abc.confusion(X, y, nan_policy="propagate").tolist() == [[1, 0, 0], [0, 0, 1], [0, 0, 0]]


@pytest.mark.parametrize("dtype", ["i1", "u2", ">i4", "u4", "i8"])
def test_true_labels_that_are_already_positions(dtype):
    p, X = Partition([1.0], [0, 1, 2, 3], [0, 1, 2], 0.1), [0.5, 2.5, 2.5]
    assert p.confusion(X, np.array([0, 1, 2], dtype)).tolist() == [[1, 0, 0], [0, 0, 1], [0, 0, 1]]
    for stranger in (3, np.iinfo(dtype).min or 4, np.iinfo(dtype).max // 2 + 1):
        with pytest.raises(ValueError, match=rf"y\[1\] is {stranger}, which is not among"):
            p.confusion(X, np.array([0, stranger, 2], dtype))


@pytest.mark.parametrize("dtype", ["i1", "u1", "i2", "u8"])
def test_true_labels_never_wrap_around_to_a_class(dtype):
    classes = np.array([-56, -1, 5, 100, 200, 255])
    p, limits = Partition([1.0], [0, 1], [5], 0.1, classes=classes), np.iinfo(dtype)
    held = (limits.min <= classes) & (classes <= min(limits.max, 255))
    assert np.array_equal(p.confusion([0.5] * held.sum(), classes[held].astype(dtype))[:, 2], held)
    for stranger in {4, 6, limits.min, limits.max - 1, limits.max} - set(classes.tolist()):
        with pytest.raises(ValueError, match=rf"y\[0\] is {stranger}, which is not among"):
            p.confusion([0.5], np.array([stranger], dtype))


def test_out_is_overwritten(abc):
    out = np.full(6, 7)[::2]
    assert abc.count([0.5], out=out) is out and out.tolist() == [1, 0, 0]
    with pytest.raises(ValueError, match=r"out has shape \(3,\); expected \(3, 3\)"):
        abc.confusion([0.5], ["A"], out=out)


def test_bad_arguments_are_named(abc, noisy):
    with pytest.raises(ValueError, match="by is 'label'"):
        abc.count([0.5], by="label")
    with pytest.raises(ValueError, match=r"y has shape \(1,\); expected \(2,\)"):
        abc.confusion([0.5, 0.5], ["A"])
    with pytest.raises(TypeError, match="y holds numbers, but the model's classes are strings"):
        abc.confusion([0.5], [0])
    with pytest.raises(ValueError, match="masked"):
        abc.confusion([0.5], np.ma.array(["A"], mask=True))
    with pytest.raises(ValueError, match="classes for a confusion matrix are too many"):
        Partition([1.0], range(20_001), np.arange(20_000), 0.1).confusion([0.5], [0])
    X, y, p = noisy
    with pytest.raises(ValueError, match=r"y\[200002\] is 6, which is not among the classes"):
        p.confusion(X, np.append(y[:-1], 6))


def test_memory_does_not_grow_with_the_rows():
    p = Partition([1.0], [0, 1, 2], [0, 1], 0.1)
    X, y = np.ones(20_000_000, np.int8), np.zeros(20_000_000, np.uint8)
    tracemalloc.start()
    try:
        assert p.count(X)[1] == p.confusion(X, y)[0, 1] == len(X)
        assert tracemalloc.get_traced_memory()[1] < 8e6
    finally:
        tracemalloc.stop()
