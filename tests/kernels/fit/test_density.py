"""Binned densities against the sum over all pairs of rows."""

import numpy as np
import pytest

from sepcore._kernels.fit.density import log_density_slopes, log_likelihoods

pytestmark = pytest.mark.kernels
FLOOR = 1e-3
BINS_PER_BANDWIDTH = 1.6


@pytest.mark.parametrize("n_groups", [1, 3])
@pytest.mark.parametrize("bandwidth", [0.1, 0.3])
def test_against_all_pairs(n_groups, bandwidth):
    rng = np.random.default_rng(0)
    z = np.float32([rng.normal(0, 0.9, 400), rng.choice([-1, 1], 400) + rng.normal(0, 0.3, 400)])
    groups, weights = (
        rng.integers(n_groups, size=400, dtype=np.intc),
        np.float32(rng.uniform(1, 2, 400) / 600),
    )
    offsets = z[:, None, :] - z[:, :, None]
    # Sharing a row between two bins, on the way in and on the way out, widens the kernel a little.
    variance = bandwidth**2 * (1 + 1 / (3 * BINS_PER_BANDWIDTH**2))
    kernel = np.exp(-(offsets**2) / (2 * variance)) * bandwidth / variance**0.5 * (groups == groups[:, None])
    heights = kernel @ weights + FLOOR
    logs = np.log(heights * BINS_PER_BANDWIDTH / bandwidth) @ weights
    assert log_likelihoods(z, groups, weights, n_groups, bandwidth, FLOOR) == pytest.approx(logs, abs=0.02)
    slopes = (kernel * offsets / variance) @ weights / heights
    bends = (slopes**2 - (kernel * (offsets**2 / variance - 1) / variance) @ weights / heights) @ weights
    assert log_density_slopes(z, groups, weights, n_groups, bandwidth, FLOOR) == pytest.approx(bends, rel=0.2)
    assert np.linalg.norm(z / weights - slopes) < 0.15 * np.linalg.norm(slopes)


@pytest.mark.parametrize("bandwidth", [0.01, 0.018, 0.2, 50])
def test_rows_at_the_ends_count_and_those_beyond_do_not(bandwidth):
    last = np.nextafter(np.float32(4), np.float32(0))
    z = np.float32([[-last, last, 4, -4, 1e30, np.inf, np.nan]])
    groups, weights = np.intc([0, 1, 1, 0, 1, 0, 1]), np.ones(7, np.float32)
    whole = log_likelihoods(z, groups, weights, 2, bandwidth, FLOOR)
    assert whole == log_likelihoods(z[:, :2].copy(), groups[:2], weights[:2], 2, bandwidth, FLOOR) != 0
    assert log_density_slopes(z, groups, weights, 2, bandwidth, FLOOR) > 0
    assert np.isfinite(z).all() and not z[0, 2:].any()


@pytest.mark.parametrize("kernel", [log_likelihoods, log_density_slopes])
@pytest.mark.parametrize("shape", [(0, 5), (2, 0)])
def test_nothing_to_sum(kernel, shape):
    rows = np.zeros(shape[1], np.intc), np.ones(shape[1], np.float32)
    assert kernel(np.zeros(shape, np.float32), *rows, 1, 0.1, FLOOR).tolist() == [0] * shape[0]
