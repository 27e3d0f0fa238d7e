"""Soft values beside komm, OptiCommPy, scikit-learn and the memory floor. `out` is reused."""

import komm
import numba
import numpy as np
import pytest
from optic.comm.metrics import calcLLR
from sklearn.discriminant_analysis import QuadraticDiscriminantAnalysis
from turns import floor

import sepcore

# With its results, far more than any cache holds, so that the floor is that of main memory.
N_ROWS = 4_000_000
# A peer is given one batch, with about so many distances from a row to a point.
PEER_DISTANCES = 2**21
# The noise's standard deviation, as a share of the distance between neighbours. It makes about 1% errors.
NOISE = 0.18
CONSTELLATIONS = {
    "16-QAM": (komm.QAMConstellation(16), komm.ReflectedRectangularLabeling((2, 2)), {"komm": 100}),
    "256-QAM": (
        komm.QAMConstellation(256),
        komm.ReflectedRectangularLabeling((4, 4)),
        {"komm": 300, "floor": 4},
    ),
    "8-PSK": (komm.PSKConstellation(8), komm.ReflectedLabeling(3), {"komm": 20}),
}


def channel(points, dtype, seed):
    rng, sigma = np.random.default_rng(seed), NOISE * np.abs(points[1:] - points[0]).min()
    received = rng.choice(points, N_ROWS) + rng.normal(0, sigma, 2 * N_ROWS).view(complex)
    return sepcore.Mixture(points, sigma**2, np.arange(len(points))), received.astype(dtype), 2 * sigma**2


def beside_the_floor(call, X, *arguments, **options):
    out = call(X, *arguments, **options)
    calls = {"ours": lambda: call(X, *arguments, **options, workers=1, out=out), "floor": floor(X, out)}
    return out, {name: (function, len(X)) for name, function in calls.items()}


@pytest.mark.parametrize("name", CONSTELLATIONS)
def test_llr(compare, seed, name):
    constellation, labeling, limits = CONSTELLATIONS[name]
    points, bits = constellation.matrix[:, 0], labeling.matrix
    m, received, noise_power = channel(points, np.complex64, seed)
    out, calls = beside_the_floor(m.llr, received, bits)
    batch, priors = received[: PEER_DISTANCES // len(points)], np.full(len(points), 1 / len(points))
    numba.set_num_threads(1)
    peers = {
        "komm": lambda: labeling.marginalize(constellation.posteriors(batch, noise_power)),
        "OptiCommPy": lambda: calcLLR(batch, noise_power, points, bits, priors),
    }
    for peer, function in peers.items():
        # Both overflow to infinity at about 700.
        theirs, ours = function().ravel(), out[: len(batch)].ravel()
        assert np.allclose(ours[np.abs(ours) < 600], theirs[np.abs(ours) < 600], 1e-3, 1e-3)
        calls[peer] = function, len(batch)
    compare("Mixture.llr", f"{name}, complex64", calls, limits, rounds=9)


@pytest.mark.parametrize(
    ("side", "dtype", "method"),
    [(16, "complex64", "max-log"), (64, "complex64", "exact"), (16, "complex128", "exact")],
)
def test_llr_of_a_turned_grid(compare, seed, side, dtype, method):
    points = komm.QAMConstellation(side**2).matrix[:, 0] * np.exp(0.3j)
    bits = komm.ReflectedRectangularLabeling((side.bit_length() - 1,) * 2).matrix
    m, received, _ = channel(points, dtype, seed)
    out, calls = beside_the_floor(m.llr, received, bits, method=method)
    assert np.mean((out[:10_000] < 0) == bits[m.predict(received[:10_000])]) > 0.9999
    compare("Mixture.llr", f"{side**2}-QAM, {dtype}, {method}", calls, rounds=9)


@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_three_states(compare, seed, dtype):
    rng = np.random.default_rng(seed)
    y = rng.integers(3, size=N_ROWS)
    X = np.array([[0, 0], [5, 0], [2, 4]])[y] + rng.normal(size=(N_ROWS, 2)) * (1 + y[:, None] * [0.1, 0.2])
    qda = QuadraticDiscriminantAnalysis(store_covariance=True).fit(X[:30_000], y[:30_000])
    X, m = X.astype(dtype), sepcore.Mixture(qda.means_, qda.covariance_, qda.classes_, qda.priors_)
    out, calls = beside_the_floor(m.predict_proba, X)
    batch = X[: PEER_DISTANCES // 8]
    assert np.allclose(out[: len(batch)], qda.predict_proba(batch), 0, 1e-5)
    calls["QDA"] = lambda: qda.predict_proba(batch), len(batch)
    compare("Mixture.predict_proba", f"three states, {dtype}", calls, {"QDA": 10}, rounds=9)
