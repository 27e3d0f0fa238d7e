"""net(X) and net.predict against the paper's formula."""

import functools

import numpy as np
import oracles
import pytest
from hypothesis import given
from hypothesis import strategies as st

from sepcore import Partition, build_network, make_separable, reference
from sepcore._model.base import replaced

pytestmark = [pytest.mark.kernels, pytest.mark.usefixtures("each_backend")]


def near_boundaries(p, rng, n_rows, reach):
    """Rows whose projections are within about `reach` of a finite boundary, on some axes or all."""
    z = np.column_stack([rng.choice(np.append(b[np.isfinite(b)], 0.3), n_rows) for b in p.boundaries])
    return (z + rng.normal(size=z.shape) * reach * 10 ** rng.uniform(-2, 0, z.shape)) @ np.linalg.pinv(
        p.projections
    ).T


@st.composite
def networks(draw):
    rng = np.random.default_rng(draw(st.integers(0, 2**32)))
    shape = draw(st.lists(st.integers(1, 6), min_size=1, max_size=3) | st.tuples(st.integers(1, 60)))
    margin = draw(st.sampled_from([0.01, 0.1, 1.0]))
    boundaries = [np.cumsum(2.01 * margin + rng.exponential(size=k + 1) ** 3) for k in shape]
    for b in boundaries:
        b[[0, -1]] = np.where(rng.random(2) < 0.3, [-np.inf, np.inf], b[[0, -1]])
    n_classes = draw(st.integers(1, 20))
    projections = rng.normal(size=(len(shape), len(shape) + draw(st.integers(0, 6))))
    p = Partition(
        projections, boundaries, rng.integers(n_classes, size=shape), margin, classes=range(n_classes)
    )
    codes = draw(st.sampled_from([None, rng.normal(size=(n_classes, 1)), rng.normal(size=(n_classes, 3))]))
    scale = draw(st.sampled_from(["paper", "paper", 0.01, 2.0, 30.0]))
    return build_network(p, draw(st.sampled_from([None, 0.01, 1e-6])), codes=codes, scale=scale), rng


@given(networks(), st.sampled_from([("float64", 1e-9), ("float32", 2e-6)]))
def test_equals_the_dense_network_everywhere(drawn, precision):
    (net, rng), (dtype, tolerance) = drawn, precision
    X = near_boundaries(net.partition, rng, 203, 3).astype(dtype)
    outputs = net(X)
    assert outputs.dtype == dtype
    assert np.abs(outputs - reference.evaluate(net, X)).max() <= tolerance
    assert np.abs(outputs[0] - oracles.network_output(net, X[0])).max() <= tolerance


@given(networks(), st.sampled_from(["float64", "float32"]))
def test_predict_takes_the_nearest_code(drawn, dtype):
    net, rng = drawn
    X = near_boundaries(net.partition, rng, 203, 30).astype(dtype)
    if net.codes is None:
        expected = net(X).argmax(axis=1)
    else:
        expected = np.abs(net(X)[:, None] - net.codes).max(axis=2).argmin(axis=1)
    p = net.partition
    z, (first, last) = X @ p.projections.T, np.transpose([b[[0, -1]] for b in p.boundaries])
    beyond = ((z <= first + p.margin * (net.depth == 2)) | (z >= last)).any(axis=1)
    assert np.array_equal(net.predict(X), np.where(beyond, p.predict(X), expected))


@pytest.mark.parametrize("scale", ["paper", "tight", 0.01])
@pytest.mark.parametrize("codes", [None, [[9], [4], [-1]]])
def test_rows_beyond_an_outer_boundary_get_the_partition_s_label(codes, scale):
    net = build_network(Partition([1.0], [0, 1, 2, 3], ["C", "B", "A"], 0.1), codes=codes, scale=scale)
    assert net.predict([-1e300, -5, -0.01, 0, 0.05, 3, 8]).tolist() == list("CCCCCAA")
    assert not net([-1e300]).any()
    grid = Partition(np.eye(2), [[0, 1, 2], [0, 1, 2, 3]], [list("CBA"), list("BAC")], 0.1)
    X = [[-5, 0.5], [-5, 1], [9, 2.01], [0.99, -5], [1, 9], [-5, -5]]
    assert build_network(grid, codes=codes, scale=scale).predict(X).tolist() == list("CBCCCC")


@functools.cache
def benchmark_model(scale, shape, d, c, dtype):
    X, _, p = make_separable(6, shape=shape, n_features=d, n_classes=c, seed=1)
    net = build_network(p, scale=scale)
    X = np.vstack([X, near_boundaries(p, np.random.default_rng(0), 12, 0.3)]).astype(dtype)
    return net, X, [oracles.network_output(net, x) for x in X]


@pytest.mark.parametrize(
    ("dtype", "on_support", "anywhere"), [("float64", 1e-12, 1e-9), ("float32", 2e-6, 1e-4)]
)
@pytest.mark.parametrize(("shape", "d", "c"), [(20, 2, 20), (1024, 16, 10), ((16, 16), 8, 10)])
@pytest.mark.parametrize("scale", ["paper", "tight"])
def test_accuracy_on_the_benchmark_models(scale, shape, d, c, dtype, on_support, anywhere):
    net, X, expected = benchmark_model(scale, shape, d, c, dtype)
    errors = np.abs(replaced(net)(X) - expected).max(axis=1)
    assert (errors <= np.where(net.partition.contains(X), on_support, anywhere)).all()


def test_far_away_the_outputs_saturate(abc):
    outputs = build_network(abc)([-1e300, -1000, 1000, 1e300])
    assert outputs.tolist() == [[0, 0, 0], [0, 0, 0], [0, 0, 1], [0, 0, 1]]


def test_a_projection_that_overflows_is_computed_exactly():
    net = build_network(Partition([4.0, -4.0, 1.0], [-np.inf, 1, 2, np.inf], [0, 1, 2], 0.1), 1e-9)
    X = [[1e308, 1e308, 1.5], [1e308, 0, 0], [0, 1e308, 0]]
    assert net(X).tolist() == [[0, 1, 0], [0, 0, 1], [1, 0, 0]]


def test_ties_go_to_the_first_class():
    p = Partition([1.0], [0, 10, 20], ["z", "m"], 0.1, classes=["a", "m", "z"])
    assert build_network(p).predict([10]).tolist() == ["m"]
    assert build_network(p, codes=[[9], [2], [4]]).predict([10]).tolist() == ["m"]


def test_a_window_wider_than_a_block():
    p = Partition([1.0], np.arange(5001), np.arange(5000) % 3, 0.1)
    net, x = build_network(p, scale=1e-3), np.linspace(-3000, 8000, 23)
    assert np.abs(net(x) - reference.evaluate(net, x)).max() < 1e-12
    # The certificate relies on float32 output being rounded once, not at each of the thousands of terms.
    x = x.astype("f4")
    assert np.array_equal(net(x), net(x.astype("f8")).astype("f4"))


@pytest.mark.parametrize("lattice", [True, False])
@pytest.mark.parametrize(("c", "m"), [(9, 1), (300, 2), (700, 10)])
def test_many_codes(c, m, lattice):
    rng = np.random.default_rng(c)
    codes = rng.normal(size=(c, m))
    if lattice:
        codes = np.column_stack(np.unravel_index(rng.permutation(c), [int(c ** (1 / m)) + 1] * m))
    net = build_network(Partition([1.0], np.arange(c + 1), np.arange(c), 0.1), codes=codes, scale=4)
    distances = np.abs(codes[:, None] - codes).max(axis=2)
    assert net.epsilon == distances[np.triu_indices(c, 1)].min() / 2
    x = rng.integers(1, 4 * c, 400) / 4
    assert np.array_equal(net.predict(x), np.abs(net(x)[:, None] - codes).max(axis=2).argmin(axis=1))
