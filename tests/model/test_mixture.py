import copy
import itertools
import pickle
import tracemalloc

import numpy as np
import pytest
from scipy.optimize import minimize
from scipy.stats import norm
from soft_oracle import gray, qam

from sepcore import Mixture, Partition, fit_mixture, mixture_error


def test_attributes():
    m = Mixture([1 + 2j, -1, 0], 0.5, ["b", "a", "b"], [2, 1, 1], feature_names=["i", "q"])
    assert m.means.tolist() == [[1, 2], [-1, 0], [0, 0]] and m.weights.tolist() == [0.5, 0.25, 0.25]
    assert m.covariances.tolist() == [[[0.5, 0], [0, 0.5]]] * 3
    assert (m.classes.tolist(), m.projections, m.feature_names) == (["a", "b"], None, ("i", "q"))
    assert repr(m) == "Mixture(n_components=3, n_features=2, classes=['a', 'b'])"


def test_immutable_and_apart_from_its_arguments():
    means, covariances, labels, weights = np.arange(2.0), np.ones(2), np.arange(2), np.full(2, 0.5)
    m = Mixture(means, covariances, labels, weights)
    for array in (means, covariances, labels, weights):
        array[0] = 9
    assert m == Mixture([0, 1], 1, [0, 1])
    with pytest.raises(AttributeError, match="immutable"):
        m.means = means
    assert not any(a.flags.writeable for a in (m.means, m.covariances, m.labels, m.weights, m.classes))


def test_copies_are_equal_and_others_are_not():
    given = {"means": [[0, 1], [2, 3]], "covariances": 1, "labels": [0, 1], "weights": [0.1, 0.7]}
    m = Mixture(**given)
    m.predict([[0, 0]])
    assert pickle.loads(pickle.dumps(m)) == copy.deepcopy(m) == m and hash(Mixture(**given)) == hash(m)
    changes = {"means": [[0, 1], [2, 4]], "covariances": 2, "labels": [False, True], "weights": None}
    for name, value in (changes | {"projections": np.eye(2), "feature_names": ["a", "b"]}).items():
        assert Mixture(**given | {name: value}) != m


@pytest.mark.parametrize("count", [3, 7, 49, 1000, 65536])
def test_weights_keep_their_bits_when_given_again(count):
    for weights in (None, np.random.default_rng(0).uniform(size=count)):
        m = Mixture(np.arange(count), 1, np.zeros(count, int), weights)
        assert pickle.loads(pickle.dumps(m)) == m


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"means": [0, complex(0, np.nan)]}, r"means\[1\] is nanj"),
        ({"covariances": -1}, "covariances is -1.0.*positive semi-definite"),
        ({"covariances": [1, 1]}, r"covariances has shape \(2,\); expected \(2, 2, 2\)"),
        ({"covariances": [np.eye(2), [[1, 2], [2, 1]]]}, r"covariances\[1\] is not positive semi-definite"),
        ({"covariances": [[[1, 0], [0.5, 1]], np.eye(2)]}, r"covariances\[0\] is not symmetric"),
        ({"labels": [0]}, r"labels has shape \(1,\)"),
        ({"weights": [1, -1]}, r"weights\[1\] is -1"),
        ({"projections": [1, 2]}, r"projections has shape \(1, 2\); expected \(2, d\)"),
        ({"projections": np.eye(2, 3), "feature_names": ["a", "b"]}, "feature_names has 2 names; expected 3"),
        ({"means": np.zeros((70_000, 1)), "labels": np.zeros(70_000)}, "components are too many"),
        ({"means": np.broadcast_to(0.0, (2**30, 2))}, "components are too many"),
        ({"means": np.zeros((2, 10**5))}, "numbers in covariances are too many"),
    ],
)
def test_bad_arguments(changes, message):
    with pytest.raises(ValueError, match=message):
        Mixture(**{"means": [0, 1j], "covariances": 1, "labels": [0, 1]} | changes)


@pytest.mark.parametrize(
    ("bits", "method", "message"),
    [
        ([0, 1, 1], "exact", r"bits has shape \(3,\); expected \(3, b\)"),
        ([[0, 1, 1]], "exact", r"bits has shape \(1, 3\)"),
        (np.zeros((3, 0)), "exact", r"bits has shape \(3, 0\)"),
        ([[0, 1], [1, -1], [1, 1]], "exact", r"bits\[1, 1\] is -1; expected 0 or 1"),
        ([[0], [1], [np.nan]], "exact", r"bits\[2, 0\] is nan"),
        ([[0, 1], [1, 1], [1, 1]], "exact", r"bits\[:, 1\] is 1 for every class"),
        ([[0], [0], [1]], "exact", r"bits\[:, 0\] is 0 for every class that has weight"),
        ([[0], [1], [1]], "maxlog", "method is 'maxlog'; expected 'exact' or 'max-log'"),
    ],
)
def test_bad_bits_and_methods(bits, method, message):
    with pytest.raises(ValueError, match=message):
        Mixture([0, 1, 2], 1, [0, 1, 2], [1, 1, 0]).llr([0.5], bits, method=method)


@pytest.mark.parametrize(
    ("covariances", "message"),
    [(0, r"covariances\[0\] is zero"), ([np.eye(2), np.ones((2, 2))], r"covariances\[1\] is singular")],
)
def test_soft_calls_need_noise(covariances, message):
    m = Mixture([0, 1j], covariances, ["b", "a"])
    for call in (m.predict_proba, m.predict, lambda X: m.llr(X, gray(2))):
        with pytest.raises(ValueError, match=message):
            call([0j])


def test_dependent_projections_may_have_their_true_singular_covariance():
    rng = np.random.default_rng(0)
    P, means, X = rng.normal(size=(3, 2)), rng.normal(size=(2, 2)), rng.normal(size=(50, 2))
    covariances = np.array([np.eye(2), np.diag([2, 0.3])])
    m = Mixture(means @ P.T, P @ covariances @ P.T, [0, 1], projections=P)
    assert np.allclose(m.predict_proba(X), Mixture(means, covariances, [0, 1]).predict_proba(X), 0, 1e-12)


def test_one_component_and_no_rows():
    m = Mixture([3], 1, ["only"])
    assert m.predict_proba([0, 1e300]).tolist() == [[1], [1]] and m.predict([0]).tolist() == ["only"]
    m, bits = qam(2, 1)
    assert m.llr(np.zeros(0, "c8"), bits).shape == (0, 2) and m.predict_proba([]).shape == (0, 4)


def test_tables_by_name_objects_as_labels_and_out():
    pandas = pytest.importorskip("pandas")
    m = Mixture([[0, 0], [1, 0]], 1e-40, np.array(["a", "b"], object), feature_names=["i", "q"])
    table = pandas.DataFrame({"q": [9, 9, 9], "other": list("xyz"), "i": [0, 1, np.nextafter(0.5, 1)]})
    assert m.predict(table).tolist() == ["a", "b", "b"]
    out = np.empty((2, 3)).T
    assert m.predict_proba(table, out=out) is out and out[:, 1].tolist() == [0, 1, 1]


@pytest.mark.parametrize("dtype", ["complex64", "complex128"])
def test_memory_is_bounded_even_if_every_row_is_outside_the_tables(dtype):
    (m, bits), X = qam(16, 0.05, 0.3), np.full(500_000, 100, dtype)
    out = np.empty((len(X), 8), X.real.dtype)
    tracemalloc.start()
    m.llr(X, bits, out=out)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 12e6 and (out == out[0]).all()


def test_llrs_match_komm():
    komm = pytest.importorskip("komm")
    received = np.random.default_rng(0).normal(size=400).view(complex) * 2
    for constellation, labeling in [
        (komm.QAMConstellation(16), komm.ReflectedRectangularLabeling((2, 2))),
        (komm.PSKConstellation(8), komm.ReflectedLabeling(3)),
    ]:
        m = Mixture(constellation.matrix[:, 0], 0.8 / 2, np.arange(constellation.order))
        expected = labeling.marginalize(constellation.posteriors(received, noise_power=0.8))
        assert np.allclose(m.llr(received, labeling.matrix).ravel(), expected, 1e-9, 1e-9)


def test_mixture_error_and_fit_mixture_take_a_mixture():
    m, _ = qam(2, 0.25, feature_names=["i", "q"])
    arrays = m.means, m.covariances, m.labels, m.weights
    p = fit_mixture(m)
    assert p.feature_names == ("i", "q") and np.array_equal(p.labels, fit_mixture(*arrays).labels)
    assert mixture_error(p, m) == mixture_error(p, *arrays)
    swapped = Partition(p.projections[:, ::-1], p.boundaries, p.labels, p.margin, feature_names=["q", "i"])
    assert mixture_error(swapped, m) == mixture_error(p, m)
    with pytest.raises(TypeError, match="has its own"):
        mixture_error(p, m, 1)
    with pytest.raises(TypeError, match="labels is missing"):
        fit_mixture(m.means, 1)


@pytest.mark.parametrize("mixing", [np.eye(2), [[1, 0], [1, 1], [0, 2]]])
def test_a_mixture_on_projections_is_judged_on_the_features(mixing):
    plain, _ = qam(2, 0.25)
    P, mixing = np.array([[3, 0, 4, 0], [1, 2, 0, 0]]), np.array(mixing)
    covariances = mixing @ plain.covariances @ mixing.T
    m = Mixture(plain.means @ mixing.T, covariances, plain.labels, projections=mixing @ P)
    p = fit_mixture(m)
    assert np.allclose(np.linalg.norm(p.projections, axis=1), 1)
    assert p.predict(plain.means @ np.linalg.pinv(P).T).tolist() == [0, 1, 2, 3]
    # Each of two axes errs beyond two standard deviations.
    assert mixture_error(p, m).error == pytest.approx(1 - (1 - 0.022750132) ** 2, 1e-4)
    with pytest.raises(ValueError, match=r"p.projections\[0\] is no combination"):
        mixture_error(Partition([0, 0, 0, 1], [0, 1], [0], 0.1), m)


def test_one_variance_is_kept_once():
    m = Mixture(np.random.default_rng(0).normal(size=(500, 256)), 2)
    assert m.labels.tolist() == list(range(500)) and m.covariances.shape == (500, 256, 256)
    assert not m.covariances.strides[0] and len(pickle.dumps(m)) < 2 * m.means.nbytes
    assert m.predict(m.means[:3]).tolist() == [0, 1, 2]


@pytest.mark.parametrize("n_frames", [3, 9000])
def test_noise_scales_broadcast_over_frames(n_frames):
    (m, bits), rng = qam(4, 0.5), np.random.default_rng(0)
    Y = rng.normal(size=(n_frames, 8, 2)).view(complex)
    for noise in (2, [1, 2, 3, 4] * 2, rng.uniform(1, 2, (n_frames, 1)), rng.uniform(1, 2, 8).astype("f2")):
        flat = np.broadcast_to(noise, (n_frames, 8)).astype(float).ravel()
        expected = m.llr(Y.ravel(), bits, noise_scale=flat).reshape(n_frames, 8, 4)
        for _ in range(2):
            assert np.array_equal(m.llr(Y, bits, noise_scale=noise), expected)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"noise_scale": 0.0}, r"noise_scale is 0.0 for row \(0, 0\) of X"),
        ({"noise_scale": np.array([1, 1, -2.0])}, r"noise_scale is -2.0 for row \(0, 2\) of X"),
        ({"noise_scale": [[1], [np.nan]]}, r"noise_scale is nan for row \(1, 0\)"),
        ({"noise_scale": -np.inf, "nan_policy": "propagate"}, "noise_scale is -inf"),
        ({"noise_scale": np.ones((2, 3, 1))}, r"noise_scale has shape \(2, 3, 1\).*broadcasts to \(2, 3\)"),
        ({"noise_scale": 1j}, "noise_scale holds dtype complex128"),
        ({"dtype": "int16"}, "dtype is 'int16'; expected 'float32' or 'float64' or 'int8'"),
        ({"dtype": "int8", "out": np.empty((2, 3, 2))}, "out has dtype float64; expected int8"),
        ({"scale": np.nan}, "scale is nan"),
        ({"scale": 0}, "scale is 0"),
        ({"scale": [1, 2]}, "expected one number"),
    ],
)
def test_bad_options(options, message):
    (m, bits), Y = qam(2, 1), np.ones((2, 3, 1), complex)
    m.llr(Y, bits, noise_scale=1.0)
    with pytest.raises((ValueError, TypeError), match=message):
        m.llr(Y, bits, **options)


def test_bits_may_change_between_calls():
    (m, bits), Y = qam(4, 1), np.array([0.3 + 2j])
    before = m.llr(Y, bits)
    bits ^= 1
    assert np.allclose(m.llr(Y, bits), -before)
    bits[0, 0] = 2
    with pytest.raises(ValueError, match="expected 0 or 1"):
        m.llr(Y, bits)


def test_a_call_like_the_last_but_for_one_argument_is_not_taken_for_it():
    (m, bits), Y, scale = qam(4, 1), np.array([0.3 + 2j, -1j]), np.array(2.0)
    calls = [
        (Y, bits, {}),
        (Y.astype("c8"), bits, {}),
        (Y.astype("c8"), bits, {"dtype": np.dtype(float)}),
        (Y, np.asfortranarray(bits[::-1]), {}),
        (Y, bits[:, ::-1], {}),
        (Y, bits[:, :3], {}),
        (Y, bits, {"method": "max-log"}),
        (Y, bits, {"noise_scale": 2.0}),
        (Y, bits, {"scale": scale}),
    ]
    for first, second in itertools.permutations(calls, 2):
        m.llr(*first[:2], **first[2])
        scale += 1
        found, expected = (each.llr(*second[:2], **second[2]) for each in (m, copy.deepcopy(m)))
        assert found.dtype == expected.dtype and np.array_equal(found, expected)


@pytest.mark.parametrize("counts", [(700, 250, 50), (1000, 0, 0), (0, 3, 997), (1, 0, 0)])
def test_proportions_maximise_the_likelihood(counts):
    means, widths = np.array([0, 1.5, 3, 5]), np.array([1, 0.8, 1.2, 1])
    m = Mixture(means, widths**2, list("abcc"), [5, 0, 3, 1])
    x = np.random.default_rng(0).normal(means[:3].repeat(counts), widths[:3].repeat(counts))
    likelihoods = norm.pdf(x[:, None], means, widths) @ [[1, 0, 0], [0, 1, 0], [0, 0, 0.75], [0, 0, 0.25]]

    def loss(shares):
        return shares.sum() - np.log(likelihoods @ shares).mean()

    best = minimize(loss, np.ones(3) / 3, bounds=[(1e-12, 1)] * 3, tol=1e-14).x
    found = m.proportions(x)
    assert found.min() >= 0 and found.sum() == pytest.approx(1) and np.allclose(found, best, atol=1e-4)
    assert loss(found) <= loss(best) + 1e-12


def test_proportions_of_classes_apart_alike_and_missing():
    m = Mixture([0, 100, 100, 300], 1)
    x = np.repeat([0.0, 100, np.nan], [1, 9999, 5])
    assert np.allclose(m.proportions(x, nan_policy="propagate"), [1e-4, 0.49995, 0.49995, 0], 0, 1e-6)
    with pytest.raises(ValueError, match="row 10000 of X holds NaN"):
        m.proportions(x)
    with pytest.raises(ValueError, match="no finite rows"):
        m.proportions([])
