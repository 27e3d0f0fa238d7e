import copy
import pickle

import numpy as np
import pytest

from sepcore import Partition, build_network, make_separable

GOOD = {"projections": [1.0, 2.0], "boundaries": [0, 1, 2], "labels": [0, 1], "margin": 0.1}
GRID = {"projections": np.eye(2), "boundaries": [[0, 1, 2], [0, 1]], "labels": [[0], [1]]}


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"projections": [0, 0]}, r"projections\[0\] is zero"),
        ({"projections": [1, np.nan]}, r"projections\[1\] is nan"),
        ({"projections": []}, "projections has shape"),
        ({"projections": ["1", "2"]}, "projections holds text"),
        ({"projections": [1j, 1]}, "projections holds dtype complex"),
        ({"boundaries": [0, 2, 1]}, r"increasing, but boundaries\[2\] is 1.0 after 2.0"),
        ({"boundaries": [0, np.inf, np.inf]}, r"increasing, but boundaries\[2\]"),
        ({"boundaries": [0, np.nan, 1]}, r"boundaries\[1\] is NaN"),
        ({"boundaries": [0, 0.2, 1]}, r"interval 0, from boundaries\[0\].*twice the margin"),
        ({"boundaries": [0, 1, 2**53 + 1]}, r"boundaries\[2\].*cannot hold"),
        ({"boundaries": [0]}, r"k \+ 1 numbers"),
        ({"boundaries": 3}, "boundaries is 3"),
        ({"boundaries": [[0, 1, 2], [0, 1]]}, "expected 1, one per projection"),
        (GRID | {"boundaries": [[0, 1, 2], [1, 0]]}, r"boundaries\[1\]\[1\] is 0.0"),
        (GRID | {"margin": [0.1, 0]}, r"margin\[1\] is 0"),
        (GRID | {"labels": [[0], [1, 2]]}, "labels"),
        ({"margin": np.inf}, "margin is inf"),
        ({"margin": None}, "margin is None"),
        ({"margin": [0.1, 0.1]}, "margin has shape"),
        ({"labels": [0, 1, 2]}, r"labels has shape \(3,\); expected \(2,\)"),
        ({"labels": [0.5, 1]}, r"labels\[0\] is 0.5; labels must be classes"),
        ({"labels": [1, "a"]}, r"labels\[1\] is 'a'"),
        ({"labels": [None, 1]}, r"labels\[0\] is None"),
        ({"labels": [-1, 2**63 + 1]}, "no one NumPy type"),
        ({"labels": ["a", "a\0"]}, "no one NumPy type"),
        ({"classes": [1, 0]}, r"classes\[1\] is 0.*sorted"),
        ({"classes": [0, 2]}, r"labels\[1\] is 1, which is not in classes"),
        ({"classes": ["0", "1"]}, "classes holds strings"),
        ({"feature_names": ["x"]}, "feature_names has 1 names; expected 2"),
        ({"feature_names": ["x", "x"]}, r"feature_names\[0\].*more than once"),
        ({"feature_names": ["x", 1]}, r"feature_names\[1\] is 1"),
        ({"feature_names": "xy"}, "expected a sequence"),
        ({"projections": np.ones((25, 2))}, "25 projections are too many"),
        ({"projections": np.broadcast_to(1.0, 10**12)}, "features are too many"),
        ({"boundaries": range(10**12)}, "cells are too many"),
        (GRID | {"boundaries": [range(10**5)] * 2}, "cells are too many"),
        ({"labels": np.broadcast_to(0.0, 10**12)}, "cells are too many"),
    ],
)
def test_bad_arguments_are_named(change, message):
    with pytest.raises((TypeError, ValueError), match=message):
        Partition(**GOOD | change)


def test_attributes():
    p = Partition([[3, 4], [0, 2]], [[0, 1, 2], [-np.inf, 5]], [["b"], ["a"]], 0.1, feature_names=["u", "v"])
    assert p.projections.tolist() == [[3, 4], [0, 2]] and p.margin.tolist() == [0.1, 0.1]
    assert (p.shape, p.classes.tolist(), p.feature_names) == ((2, 1), ["a", "b"], ("u", "v"))
    assert repr(p) == "Partition(shape=(2, 1), n_features=2, margin=[0.1, 0.1], classes=['a', 'b'])"


def test_immutable():
    given = {name: np.array(value) for name, value in GOOD.items()}
    p = Partition(**given)
    for array in given.values():
        array[...] = 9
    assert p == Partition(**GOOD)
    with pytest.raises(AttributeError, match="immutable"):
        p.margin = 1
    for array in (p.projections, p.boundaries[0], p.labels, p.margin, p.classes):
        with pytest.raises(ValueError, match="WRITEABLE"):
            array.flags.writeable = True


def test_equality_and_pickling():
    p = Partition(**GOOD)
    p.assign([[0, 0]])
    assert pickle.loads(pickle.dumps(p)) == copy.deepcopy(p) == p and hash(p) == hash(Partition(**GOOD))
    changes = {"projections": [1, 3], "boundaries": [0, 1, 3], "labels": [False, True], "margin": 0.2}
    for name, value in (changes | {"classes": [0, 1, 2], "feature_names": ["x", "y"]}).items():
        assert p != Partition(**GOOD | {name: value})


@pytest.mark.kernels
@pytest.mark.parametrize("dtype", ["?", "i1", "u2", "i4", "i8", "u8", "f4", "U1", "U7", "S3", "O"])
def test_predictions_keep_the_labels_dtype(dtype):
    labels = np.array(["1", "0"] if dtype[0] in "USO" else [1, 0]).astype(dtype)
    p = Partition([1.0], [0, 1, 2], labels, 0.1)
    for predict in (p.predict, build_network(p).predict):
        found = predict([1.5, np.nan, 0.5], nan_policy="propagate", fill_value=labels[1])
        assert found.dtype == dtype and found.tolist() == labels[[1, 1, 0]].tolist()
        assert predict([1.5, 0.5]).tolist() == labels[::-1].tolist()


def test_a_class_that_no_cell_has_is_not_cut_short():
    p = Partition([1.0], [0, 1, 2], ["b", "c"], 0.1, classes=["absent", "b", "c"])
    assert build_network(p, codes=[[1], [0], [2]]).predict([1, 0.5]).tolist() == ["absent", "b"]


@pytest.mark.parametrize(
    ("shape", "c", "margin"), [(20, None, 0.1), (9, 2, 5.0), ((4, 3), 12, 1e-9), (3, 1, 0.4)]
)
def test_make_separable(shape, c, margin):
    X, y, p = make_separable(3000, shape=shape, n_features=5, n_classes=c, margin=margin, seed=3)
    assert X.shape == (3000, 5) and p.contains(X).all() and np.array_equal(p.predict(X), y)
    assert len(np.unique(y)) == (c or 20) and len(np.unique(p.assign(X))) == p.labels.size
    again = make_separable(3000, shape=shape, n_features=5, n_classes=c, margin=margin, seed=3)
    assert np.array_equal(again[0], X) and again[2] == p


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"shape": 0}, "shape is 0"),
        ({"shape": (2, 2, 2)}, "n_features = 2"),
        ({"shape": (10**6, 10**6)}, "cells are too many"),
        ({"n_classes": 21}, "n_classes is 21"),
        ({"margin": -1}, "margin is -1"),
    ],
)
def test_make_separable_refuses(arguments, message):
    with pytest.raises(ValueError, match=message):
        make_separable(10, **arguments)
