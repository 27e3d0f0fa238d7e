import numpy as np
import pytest

from sepcore._fit.common.regression import regress


def plain(inputs, targets, weights=None):
    roots = np.sqrt(np.ones(len(inputs)) if weights is None else weights)[:, None]
    solved = np.linalg.lstsq(np.c_[inputs, np.ones(len(inputs))] * roots, targets * roots, rcond=None)[0]
    return solved[:-1], solved[-1]


def drawn(seed, n=80, kind=float):
    rng = np.random.default_rng(seed)
    normal = lambda *shape: rng.normal(size=(*shape, 2)) @ ([1, 1j] if kind is complex else [1, 0])  # noqa: E731
    inputs = normal(n, 3) + 5
    return rng, inputs, inputs @ normal(3, 2) + 7 + 0.05 * normal(n, 2)


@pytest.mark.parametrize("kind", [float, complex])
@pytest.mark.parametrize("size", [0, 8, 100, 1e9, 1e300])
@pytest.mark.parametrize("side", [0, 1])
def test_it_is_least_squares_on_the_rows_that_are_not_glitches(side, size, kind):
    for seed in range(5):
        rng, *sides = drawn(seed, kind=kind)
        weights = rng.integers(1, 4, 80).astype(float)
        sides[side][:2] += size
        clean = slice(2 if size else 0, None)
        found = regress(*sides, weights)
        slopes, offset = plain(sides[0][clean], sides[1][clean], weights[clean])
        np.testing.assert_allclose(found.slopes, slopes, atol=1e-9)
        np.testing.assert_allclose(found.offset, offset, atol=1e-8)


def test_a_burst_of_turned_targets_does_not_bend_the_map():
    _, inputs, targets = drawn(0, 200, complex)
    slipped = np.append(1j * targets[:50], targets[50:], axis=0)
    np.testing.assert_allclose(regress(inputs, slipped).slopes, plain(inputs[50:], targets[50:])[0])


def test_a_slip_in_noisy_qpsk_is_not_let_back_in():
    for rng in map(np.random.default_rng, range(10)):
        sent = (rng.choice([-1, 1], (400, 2)) @ [1, 1j])[:, None]
        received = sent + rng.normal(0, 0.36, (400, 1, 2)) @ [1, 1j]
        received[:90] *= 1j
        assert abs(np.angle(regress(received, sent).slopes[0, 0])) < 0.08


def test_a_frequent_no_data_code_is_an_outlier():
    _, inputs, targets = drawn(0, 300)
    inputs[:90] = 999999999
    np.testing.assert_allclose(regress(inputs, targets).slopes, plain(inputs[90:], targets[90:])[0])


def test_a_far_class_is_no_outlier():
    groups = np.repeat([0, 1], [300, 5])
    inputs = (100.0 * groups + np.random.default_rng(0).normal(size=305))[:, None]
    found = regress(inputs, 1.0 * groups[:, None], groups=groups)
    assert found.weights.all()
    assert found.slopes[0, 0] == pytest.approx(0.01, rel=0.02)


def test_held_out_residuals_are_those_of_a_fit_without_the_row():
    _, inputs, targets = drawn(1, 20)
    slopes, offset = plain(inputs[1:], targets[1:])
    np.testing.assert_allclose(regress(inputs, targets).held_out[0], targets[0] - inputs[0] @ slopes - offset)


def test_shrinking_keeps_a_prior_that_the_rows_do_not_contradict():
    rng = np.random.default_rng(0)
    inputs, prior = rng.normal(size=(100, 100)), rng.normal(size=(100, 1))
    found = regress(inputs, inputs @ prior + rng.normal(size=(100, 1)), shrink=True, prior=prior)
    assert np.abs(found.slopes - prior).max() < 0.1
    assert found.noise[0, 0] == pytest.approx(1, rel=0.4)


def test_a_dead_input_keeps_its_prior():
    _, inputs, targets = drawn(2)
    inputs[:, 1] = 0.1
    assert regress(inputs, targets, prior=np.full((3, 2), 4.0)).slopes[1].tolist() == [4, 4]
