import contextlib
import pickle

import numpy as np
import pandas as pd
import pytest
from samples import qam

import sepcore
from sepcore import FitError, Mixture, Partition, refit

CUTS = np.r_[-np.inf, -6:7:2, np.inf]
QAM = Partition(np.eye(2), [CUTS, CUTS], np.arange(64).reshape(8, 8), 0.1)
PAM = Partition([1.0], [-np.inf, -2, 0, 2, np.inf], list("dcba"), 0.1)


@pytest.fixture
def rng():
    return np.random.default_rng(12)


def wrong(p, X, y):
    return np.mean(p.predict(X) != y)


def pam(rng, levels=(0, 1, 2, 3), count=2000, noise=0.2):
    level = rng.choice(levels, count)
    return rng.normal(2 * level - 3, noise), PAM.labels[level]


def test_tracks_phase_gain_and_offset(rng):
    p, errors = QAM, np.zeros(2)
    for step in range(1, 41):
        clean, sent = qam(rng, 4000, 0.36)
        z = clean * (1 + 0.01 * step) * np.exp(0.05j * step) + 0.05 * step
        p = refit(p, z)
        errors += wrong(p, z, sent), wrong(QAM, clean, sent)
    assert errors[0] < 1.1 * errors[1]


def test_does_not_creep(rng):
    p = QAM
    for _ in range(100):
        p = refit(p, qam(rng, 1000, 0.3)[0])
    np.testing.assert_allclose(p.boundaries, QAM.boundaries, atol=0.2)
    np.testing.assert_allclose(p.projections, np.eye(2), atol=0.01)
    np.testing.assert_allclose(p.margin, 0.1, rtol=0.15)


@pytest.mark.parametrize("labelled", [False, True])
def test_all_but_the_geometry_stays(rng, labelled):
    p = Partition(
        [0, 2.0], [-8, -4, 0, 4, 8], list("dcba"), 0.1, classes=list("abcde"), feature_names=["u", "v"]
    )
    x, y = pam(rng)
    q = refit(p, pd.DataFrame({"v": x + 0.5, "u": rng.normal(size=len(x))}), y if labelled else None)
    assert (q.labels == p.labels).all() and (q.classes == p.classes).all() and q.feature_names == ("u", "v")
    np.testing.assert_allclose(q.boundaries[0], [-7, -3, 1, 5, 9], atol=0.35)
    assert np.linalg.norm(q.projections) == pytest.approx(2)
    assert pickle.loads(pickle.dumps(q)) == q and not q.projections.flags.writeable


@pytest.mark.parametrize("labelled", [False, True])
def test_keep_projections(rng, labelled):
    z, sent = qam(rng, 4000, 0.2)
    z = z * np.exp(0.02j) + 0.6
    q = refit(QAM, z, sent if labelled else None, keep_projections=True)
    assert (q.projections == np.eye(2)).all() and wrong(q, z, sent) < 0.001


@pytest.mark.parametrize("labelled", [False, True])
@pytest.mark.parametrize("levels", [(1, 2, 3), (0, 2, 3), (0, 1), (0, 2), (0, 3)])
def test_a_missing_level_moves_with_its_neighbours(rng, levels, labelled):
    x, y = pam(rng, levels)
    q = refit(PAM, 1.05 * x + 0.5, y if labelled else None)
    np.testing.assert_allclose(q.boundaries[0][1:-1], [-1.6, 0.5, 2.6], atol=0.3)


def test_uneven_cuts_hold_still_around_a_missing_level(rng):
    p = start = Partition([1.0], [-np.inf, 0.5, 2, 5, 9, np.inf], range(5), 0.1)
    for _ in range(20):
        p = refit(p, rng.normal(rng.choice([0, 3, 7, 11], 2000), 0.2))
    np.testing.assert_allclose(p.boundaries, start.boundaries, atol=0.3)


@pytest.mark.parametrize(
    "change",
    [
        lambda z, rng: z.round(),
        lambda z, rng: z.real.clip(-21, 23) + 1j * z.imag.clip(-21, 21),
        lambda z, rng: np.where(rng.random(len(z)) < 0.002, 1e9 * rng.standard_cauchy(len(z)), z),
    ],
    ids=["whole numbers", "clipped", "outliers"],
)
@pytest.mark.parametrize("labelled", [False, True])
def test_real_readings(rng, change, labelled):
    z, sent = qam(rng, 4000, 0.2)
    z = change(3 * z * np.exp(0.06j) + 1, rng)
    p = Partition(np.eye(2), [3 * CUTS] * 2, QAM.labels, 0.1)
    assert wrong(refit(p, z, sent if labelled else None), z, sent) < 0.004 < wrong(p, z, sent)


def test_levels_with_no_noise(rng):
    x, _ = pam(rng, noise=0)
    np.testing.assert_allclose(refit(PAM, x + 0.5).boundaries[0][1:-1], [-1.5, 0.5, 2.5], atol=1e-4)


@pytest.mark.parametrize("labelled", [False, True])
def test_slabs_with_repeated_labels_among_many_features(labelled):
    X, y, p = sepcore.make_separable(4000, shape=12, n_features=10, n_classes=3, seed=1)
    X = X + 0.25 * p.projections[0]
    assert wrong(refit(p, X, y if labelled else None), X, y) == 0 < wrong(p, X, y)


@pytest.mark.parametrize("noise", [0.05, 0.3])
def test_it_follows_or_refuses_but_never_slips(rng, noise):
    outcomes = set()
    changes = [(np.exp(1j * angle), 0) for angle in np.arange(0.05, 0.8, 0.05)]
    changes += [(gain, 0) for gain in (0.3, 0.5, 0.8, 1.15, 1.5, 2)] + [(1, by) for by in (0.8, 1.2, 2, 100)]
    for gain, offset in changes:
        z, sent = qam(rng, 4000, noise)
        z = gain * z + offset
        try:
            assert wrong(refit(QAM, z), z, sent) < 0.01
            outcomes.add("followed")
        except FitError:
            outcomes.add("refused")
    assert len(outcomes) == 2


def test_rows_with_no_levels_are_refused(rng):
    for x in (rng.normal(0, 2, 4000), rng.uniform(-4, 4, 4000), rng.normal(0, 0.2, 4000)):
        with pytest.raises(FitError, match="lost the levels"):
            refit(PAM, x)


@pytest.mark.parametrize("x", [[1.0] * 100, [0.1], [-3, 0.1, 0.2, 2.1]])
def test_one_level_or_a_few_rows_move_nothing(x):
    assert refit(PAM, x).boundaries[0].tolist() == PAM.boundaries[0].tolist()


def test_few_pilots_recover_any_drift(rng):
    z, sent = qam(rng, 4000, 0.2)
    z = 0.01 * z * np.exp(2.5j) + 5
    assert wrong(refit(QAM, z[:40], sent[:40]), z, sent) < 0.002


def test_labels_that_say_nothing(rng):
    x, y = pam(rng)
    for labels in (rng.permutation(y), np.full(len(y), "a")):
        with pytest.raises(FitError, match="check the labels"):
            refit(PAM, x, labels)


def test_labels_set_a_cut_between_unequal_classes(rng):
    y = rng.random(20_000) < 0.05
    q = refit(Partition([1.0], [-np.inf, 0, np.inf], [False, True], 0.1), rng.normal(2.0 * y), y)
    assert q.boundaries[0][1] == pytest.approx(1 + np.log(19) / 2, abs=0.3)


def test_one_cell_has_nothing_to_move():
    p = Partition([1.0], [-np.inf, np.inf], [0], 1)
    assert refit(p, [1, 2, 3]) is p


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ((PAM, []), "at least one row"),
        ((PAM, [1, np.nan]), r"X\[1, 0\] is nan"),
        ((PAM, [[1, 2]]), r"expected \(N, 1\)"),
        ((PAM, [1, 2], ["a", "z"]), r"y\[1\] is 'z', which is not among the classes"),
        ((PAM, [1, 2], ["a"]), "one label for each row"),
        (("model.json", [1]), "expected a Partition"),
        ((QAM, 1e200 * qam(np.random.default_rng(0), 100, 0.1)[0]), "scale it down"),
    ],
)
def test_bad_input(arguments, message):
    with pytest.raises((TypeError, ValueError), match=message):
        refit(*arguments)


def levels(cuts, **options):
    return Partition([1.0], [-np.inf, *cuts, np.inf], range(len(cuts) + 1), 0.01, **options)


def send(rng, points, count, noise):
    sent = rng.integers(len(points), size=count)
    return points[sent] + rng.normal(0, noise, (count, 2)) @ [1, 1j], sent


def square(side):
    return (np.arange(1.0 - side, side, 2)[:, None] + 1j * np.arange(1.0 - side, side, 2)).ravel()


def hexagon():
    """Three axes that depend on each other, each cut between the middle point and two outer ones."""
    points = np.append(0, np.exp(1j * np.pi * np.arange(6) / 3))
    return points, sepcore.fit_mixture(points, 0.01, range(7))


def test_a_hexagon_holds_still_and_follows_a_turn(rng):
    points, p = hexagon()
    z, sent = send(rng, points, 3000, 0.13)
    assert wrong(refit(p, z), z, sent) <= wrong(p, z, sent) + 0.001
    for step in range(1, 9):
        z, sent = send(rng, points, 1000, 0.13)
        p = refit(p, z := z * np.exp(0.15j * step) + 0.05 * step)
    assert wrong(p, z, sent) < 0.005 and np.linalg.matrix_rank(p.projections) == 2


def test_pilots_turn_a_cross_whose_corner_cells_have_no_points(rng):
    points = square(6)[np.abs(square(6)) < 7]
    nearest = np.abs(square(6)[:, None] - points).argmin(axis=1).reshape(6, 6)
    p = Partition(np.eye(2), [CUTS[[0, *range(2, 7), -1]]] * 2, nearest, 0.1)
    z, sent = send(rng, points, 9000, 0.35)
    turned = z * np.exp(0.8j)
    assert wrong(refit(p, turned[:1000], sent[:1000]), turned, sent) < 1.2 * wrong(p, z, sent)


@pytest.mark.parametrize("model", [QAM, Mixture(square(8), 1.0)], ids=["partition", "mixture"])
def test_a_glitch_among_the_pilots_has_no_effect(rng, model):
    z, sent = send(rng, square(8), 1000, 0.3)
    z *= np.exp(0.2j)
    spoilt = refit(model, np.append(z, 100 + 100j), np.append(sent, 0))
    assert (spoilt.predict(z) == refit(model, z, sent).predict(z)).all() and wrong(spoilt, z, sent) < 0.01
    assert np.abs(spoilt.feature_range).max() < 12


@pytest.mark.parametrize(("gain", "baseline"), [(1, 0), (0.6, 3)])
def test_as_many_traces_as_samples(rng, gain, baseline):
    pulse = np.exp(-np.arange(200) / 60) / 5.5
    p, level = Partition(pulse, [-np.inf, 0.5, 1.5, np.inf], range(3), 0.01), rng.integers(3, size=2200)
    X = np.outer(level, pulse) + rng.normal(0, 0.24, (2200, 200))
    later = gain * X + baseline
    assert wrong(refit(p, later[:200], level[:200]), later, level) < wrong(p, X, level) + 0.005


@pytest.mark.parametrize("kind", ["partition", "mixture"])
@pytest.mark.parametrize("labelled", [False, True])
def test_a_projection_turns_out_of_its_line(rng, kind, labelled):
    points = np.array([-3, -1, 1, 3.0])
    model = (
        Partition([1.0, 0], PAM.boundaries, range(4), 0.1)
        if kind == "partition"
        else Mixture(points, 0.09, projections=[1.0, 0])
    )
    for step in [8] if labelled else range(1, 9):
        z, sent = send(rng, points, 1000, 0.3)
        model = refit(model, z := z * np.exp(0.2j * step), sent if labelled else None)
    assert wrong(model, z, sent) < 0.005


def test_eight_bit_symbols(rng):
    p = Partition(np.eye(2), [[-np.inf, -16, 0, 16, np.inf]] * 2, np.arange(16).reshape(4, 4), 1)
    for step in range(10):
        z, sent = send(rng, 8 * square(4), 2000, 2)
        X = (z * np.exp(0.03j * step)).view(float).reshape(-1, 2).round().astype(np.int8)
        assert wrong(p := refit(p, X), X, sent) < 0.003


@pytest.mark.parametrize("noise", [0, 0.05, 0.2])
def test_idle_rows_do_not_move_the_middle_cut(rng, noise):
    x = np.append(pam(rng, count=800)[0], rng.normal(0, noise, 3200))
    np.testing.assert_allclose(refit(PAM, x).boundaries[0][1:-1], [-2, 0, 2], atol=0.05)


@pytest.mark.parametrize("means", [np.arange(8) + 0.6, np.arange(8) * 3.0 - 70, [*range(15), 14.33]])
def test_when_every_level_is_seen_their_order_says_which_is_which(rng, means):
    level = rng.integers(len(means), size=8000)
    x = rng.normal(np.array(means)[level], 0.04)
    assert wrong(refit(levels(np.arange(len(means) - 1) + 0.5), x), x, level) < 0.001


@pytest.mark.parametrize("cut", [36, 10])
def test_a_cut_belongs_where_the_densities_cross(rng, cut):
    x = np.append(rng.normal(-110, 46, 20_000), rng.normal(66, 9, 20_000))
    assert refit(levels([cut]), x).boundaries[0][1] == pytest.approx(33.6, abs=2.6)


@pytest.mark.parametrize("start", [0, 1, 2.5])
def test_class_costs_are_kept(rng, start):
    y = (rng.random(20_000) < 0.05).astype(int)
    q = refit(levels([start], class_costs=[0.05, 0.95]), rng.normal(2.0 * y), y)
    assert q.boundaries[0][1] == pytest.approx(1, abs=0.15) and q.class_costs.tolist() == [0.05, 0.95]


APSK = np.append(
    np.exp(0.5j * np.pi * (np.arange(4) + 0.5)), 2.7 * np.exp(1j * np.pi * (np.arange(12) + 0.5) / 6)
)


@pytest.mark.parametrize(("points", "decibels"), [(APSK, 13), (square(32), 30)], ids=["16-APSK", "1024-QAM"])
def test_a_mixture_follows_where_there_are_no_valleys(rng, points, decibels):
    noise = np.sqrt(np.mean(np.abs(points) ** 2) / 2 / 10 ** (decibels / 10))
    m = known = Mixture(points, noise**2)
    for step in range(1, 7):
        clean, sent = send(rng, points, 3000, noise)
        m = refit(m, z := clean * np.exp(step * (0.1 + 0.2j) / np.abs(points).max()))
    assert wrong(m, z, sent) < 1.1 * wrong(known, clean, sent) < wrong(known, z, sent) / 2


def test_a_mixture_locks_on_and_keeps_its_layout(rng):
    m = Mixture(
        square(4), 1.0, list("abcdefghijklmnop"), np.arange(1, 17), feature_names=["i", "q"], units=["V", "V"]
    )
    z, sent = send(rng, square(4), 600, 0.2)
    X = z.view(float).reshape(-1, 2) @ [[0, 3e-3], [2e-3, 1e-3]] + [5, 7]
    new = refit(m, X, m.labels[sent])
    assert (new.labels == m.labels).all() and (new.weights == m.weights).all()
    assert (new.feature_names, new.units) == (("i", "q"), ("V", "V"))
    np.testing.assert_allclose(new.means, m.means @ [[0, 3e-3], [2e-3, 1e-3]] + [5, 7], atol=2e-4)
    np.testing.assert_allclose(new.covariances[0], np.array([[4, 2], [2, 10]]) * 0.04e-6, rtol=0.15)


def test_a_mixture_refuses_rows_with_no_clusters(rng):
    with pytest.raises(FitError, match="lost the levels"):
        refit(Mixture(square(4), 0.04), rng.normal(0, 2.2, (3000, 2)))


def test_a_network_stays_one(rng):
    x, y = pam(rng)
    new = refit(sepcore.build_network(PAM, 0.01, codes=[[0.0], [1], [2], [4]]), x + 0.7)
    assert new.epsilon == 0.01 and new.codes.ravel().tolist() == [0, 1, 2, 4] and wrong(new, x + 0.7, y) == 0


@pytest.mark.parametrize(
    "model", [levels([20, 40, 60]), Mixture([10, 30, 50, 70], 16)], ids=["partition", "mixture"]
)
def test_a_histogram_is_as_its_rows(rng, model):
    x = rng.normal(rng.choice([14, 35, 56, 77], 5000), 4).round()
    values, counts = np.unique(x, return_counts=True)
    weighted = refit(model, np.append(values, 500), sample_weight=np.append(counts, 0))
    assert (weighted.predict(values) == refit(model, x).predict(values)).all()
    assert weighted.predict([24, 45, 66]).tolist() == [0, 1, 2] and weighted.feature_range[0, 1] < 100


def test_the_range_moves_with_the_drift_and_never_shrinks_to_a_chunk(rng):
    p = levels([-2, 0, 2], feature_range=[[-5, 5]])
    np.testing.assert_allclose(refit(p, pam(rng, (1, 2))[0] + 0.5).feature_range, [[-4.5, 5.5]], atol=0.1)
    assert refit(p, pam(rng)[0]) is p
    q = Partition(np.eye(2), QAM.boundaries, QAM.labels, 0.1, feature_range=[[-8, 8]] * 2)
    for step in range(1, 40):
        q = refit(q, qam(rng, 500, 0.1)[0] * np.exp(0.05j * step))
    assert 9.9 < np.abs(q.feature_range).min() < np.abs(q.feature_range).max() < 11.5


@pytest.mark.parametrize("excited", [0, 0.03])
def test_a_chunk_of_ground_states_leaves_the_readout_alone(rng, excited):
    p = Partition([1.0, 0], [-np.inf, 0.5, np.inf], [0, 1], 0.05)
    q = refit(p, (rng.random(2000) < excited) + rng.normal(0, 0.18, (2000, 2)) @ [1, 1j])
    assert q.boundaries[0][1] == pytest.approx(0.5, abs=0.05) and q.projections[0, 0] > 0.99


def test_an_unseen_state_shifts_with_the_others(rng):
    points = np.array([0, 1, 0.5 + 0.9j])
    m = refit(Mixture(points, 0.03), send(rng, points[:2] + 0.1j, 2000, 0.173)[0])
    np.testing.assert_allclose(m.means @ [1, 1j], points + 0.1j, atol=0.03)


@pytest.mark.parametrize("cells", [2, 6])
def test_the_last_cell_may_hold_many_peaks(rng, cells):
    q = refit(levels(np.arange(cells - 1) + 0.5), rng.normal(rng.poisson(3, 3000) + 0.2, 0.1))
    np.testing.assert_allclose(q.boundaries[0][1:-1], np.arange(cells - 1) + 0.7, atol=0.06)


def test_dropouts_are_no_level(rng):
    x = rng.normal(rng.choice([55, 105, 155, 205], 2000), 7).round() * (rng.random(2000) > 0.25)
    m = refit(Mixture([50, 100, 150, 200], 49), x)
    np.testing.assert_allclose(m.means.ravel(), [55, 105, 155, 205], atol=1)


DROPLETS = np.array([[12, 12], [12, 30], [62, 11], [32, 24], [32, 44], [73, 23], [59, 31], [70, 43]])


def droplets(rng, gain, ranges):
    cuts = [[-np.inf, 22, 46, 66, np.inf], [-np.inf, 17, 27, 37, np.inf]]
    p = Partition(np.eye(2), cuts, np.arange(16).reshape(4, 4), 0.1, feature_range=ranges)
    cluster = rng.integers(8, size=2000)
    return p, rng.normal(gain * DROPLETS[cluster], 0.6), p.predict(DROPLETS)[cluster]


@pytest.mark.parametrize(
    ("gain", "ranges"), [(0.95, None), *[(gain, [[10, 75], [9, 46]]) for gain in (0.6, 0.9, 1.1)]]
)
def test_clusters_that_fill_no_grid(rng, gain, ranges):
    p, X, y = droplets(rng, gain, ranges)
    assert wrong(refit(p, X), X, y) < 0.002 < wrong(p, X, y)


@pytest.mark.parametrize("present", [(0, 2), (0, 2, 10, 13, 15), (2, 5, 7, 8, 10)])
def test_absent_clusters_keep_their_cells(rng, present):
    p, X, y = droplets(rng, 1, [[10, 75], [9, 46]])
    assert wrong(refit(p, X[np.isin(y, present)]), X, y) < 0.002


@pytest.mark.parametrize(("gain", "offset"), [(1, 30 - 60j), (1, 0.75 - 0.75j), (0.5, 0)])
def test_a_hexagon_follows_a_jump(rng, gain, offset):
    points, p = hexagon()
    z, sent = send(rng, points, 1500, 0.12)
    z = gain * z + offset
    assert wrong(refit(p, z), z, sent) < 0.005


def test_many_levels_of_few_rows_follow_a_gain(rng):
    level = rng.integers(16, size=1000)
    x = 1.4 * rng.normal(level - 7.5, 0.17)
    assert wrong(refit(levels(np.arange(-7, 8)), x), x, level) < 0.01


def test_photon_numbers_do_not_slip_when_none_is_zero(rng):
    x = rng.normal(np.repeat(np.arange(1, 12), [60, 140, 240, 230, 180, 140, 9, 7, 6, 6, 5]), 0.1)
    np.testing.assert_allclose(refit(levels(np.arange(5) + 0.5), x).boundaries[0][1], 0.5, atol=0.05)


def test_a_projection_does_not_turn_towards_an_absent_class(rng):
    p, centres = Partition([1.0, 0], [-np.inf, 10, 30, np.inf], range(3), 0.1), np.array([60j, 20, 40 + 20j])
    q = refit(p, send(rng, centres[1:], 2000, 1)[0])
    assert q.predict(centres).tolist() == [0, 1, 2]


def test_a_rare_flag_is_no_dropout(rng):
    X = np.column_stack([rng.normal(rng.choice([0.2, 1.2], 2000), 0.1), np.arange(2000) < 10])
    q = refit(Partition([1.0, 0], [-np.inf, 0.5, np.inf], [0, 1], 0.1), X)
    assert q.boundaries[0][1] == pytest.approx(0.7, abs=0.03)


def test_rows_that_jump_into_one_cell_are_no_lopsided_chunk(rng):
    with pytest.raises(FitError, match="far beyond"):
        refit(levels([0.5], feature_range=[[-1, 2]]), rng.normal(rng.choice([9, 10], 1000), 0.5))


def test_cuts_that_labels_chose_stay_where_the_clusters_are_no_grid(rng):
    """An amplifier turns and spreads the outer points, so the best tilt is not the average point's."""
    points = square(8)
    power = np.abs(points) ** 2 / 98
    sent = rng.integers(64, size=12_000)
    z = (points * np.exp(0.1j * power**2))[sent] * np.exp(1j * rng.normal(0, 0.03, len(sent)) * power[sent])
    z += rng.normal(0, 0.25, (len(z), 2)) @ [1, 1j]

    def tilted(angle):
        axes = [[np.cos(angle), np.sin(angle)], [-np.sin(angle), np.cos(angle)]]
        return Partition(axes, [CUTS + 0.02 * (-1) ** np.arange(9)] * 2, QAM.labels, 0.1)

    p = min(map(tilted, np.linspace(0, 0.1, 21)), key=lambda p: wrong(p, z, sent))
    assert wrong(refit(p, z), z, sent) == wrong(p, z, sent)
    assert wrong(refit(p, 1.06 * z), 1.06 * z, sent) < wrong(p, 1.06 * z, sent) / 2


@pytest.mark.parametrize("gain", [0.93, 1.06, 3])
def test_uneven_levels_follow_a_gain_though_the_last_have_no_valleys(rng, gain):
    means = 3 + np.cumsum(np.r_[np.linspace(0.4, 1, 14), 1, 1, 1, 1])
    level = rng.integers(18, size=9000)
    x = rng.normal(means[level], np.where(level < 15, 0.008 * means[level], 0.5))
    p = levels(means[1:] / 2 + means[:-1] / 2)
    assert wrong(refit(p, gain * x), gain * x, level) < wrong(p, x, level) + 0.02


def calibrated_ohms(rng):
    def readings(count):
        level = rng.integers(4, size=count)
        return np.exp(rng.normal(1.2 * level, 0.17)), level

    return sepcore.calibrate(levels(np.exp([0.6, 1.8, 3])), *readings(1500)), readings


def test_a_mixture_of_unequal_widths_follows_a_slow_gain(rng):
    m, readings = calibrated_ohms(rng)
    for gain in 1.02 ** np.arange(1, 9):
        m = refit(m, gain * readings(500)[0])
    x, level = readings(4000)
    assert wrong(m, gain * x, level) < 0.01


@pytest.mark.parametrize("gain", [1e-3, 1, 30, 1e3])
def test_a_mixture_of_whole_counts_holds_still_and_locks_on(rng, gain):
    y = rng.integers(2, size=4000)
    x = rng.poisson(np.where(y, 22, 0.6))
    m = sepcore.calibrate(levels([7.5]), x[:1500], y[:1500])
    for chunk in x[1500:].reshape(5, -1):
        m = refit(m, chunk)
    assert wrong(refit(m, gain * x[:300], y[:300]), gain * x, y) < 0.005


def test_labels_shift_a_mixture_whose_classes_have_several_clusters(rng):
    level = rng.integers(10, size=2000)
    m = refit(Mixture(np.arange(10), 0.01, np.arange(10) % 2), rng.normal(level + 0.3, 0.1), level % 2)
    np.testing.assert_allclose(m.means.ravel(), np.arange(10) + 0.3, atol=0.02)


def test_a_discrete_column_among_dependent_projections(rng):
    dose, level = rng.integers(3, size=(2, 3000))
    X, y = np.column_stack([dose / 5, rng.normal(3000 * level, 100)]), 3 * dose + level
    cuts = [[-np.inf, 0.1, 0.3, np.inf], [-np.inf, 1500, 4500, np.inf], [-np.inf, np.inf]]
    p = Partition([[1, 0], [0, 1], [1, 0.1]], cuts, np.arange(9).reshape(3, 3, 1), 0.01)
    assert wrong(refit(sepcore.calibrate(p, X, y), X * [1, 1.01]), X * [1, 1.01], y) == 0


def test_a_learned_grid_follows_a_jump_though_glitches_set_its_range(rng):
    cuts = [-np.inf, -2, -0.13, 2, np.inf]
    p = Partition(
        np.eye(2), [cuts] * 2, np.arange(16).reshape(4, 4), 0.1, feature_range=[[-24, 17], [-13, 14]]
    )
    z, sent = send(rng, square(4), 2000, 0.2)
    z[:20] = rng.normal(0, 10, (20, 2)) @ [1, 1j]
    assert max(wrong(refit(p, later), later, sent) for later in (0.6 * z, z + 7 + 7j)) < 0.015


def rare_droplets(rng):
    y = rng.choice(4, 2000, p=[0.85, 0.08, 0.06, 0.01])
    X = rng.normal(1000 + 4000 * np.column_stack([y // 2, y % 2]), 80)
    ends = np.column_stack([X.min(axis=0), X.max(axis=0)])
    return (
        Partition(np.eye(2), [[-np.inf, 3000, np.inf]] * 2, [[0, 1], [2, 3]], 900, feature_range=ends),
        X,
        y,
    )


@pytest.mark.parametrize(("gain", "offset"), [(4, 0), (0.4, 0), (1, 3000), ([4, 0.4], -500)])
def test_a_jump_of_one_heavy_cluster_and_three_rare_ones(rng, gain, offset):
    p, X, y = rare_droplets(rng)
    assert wrong(refit(p, X * gain + offset), X * gain + offset, y) == 0


@pytest.mark.parametrize("gain", [1e-3, -1, 300])
def test_the_margin_of_a_single_cut_keeps_to_the_rows(rng, gain):
    p, X, y = rare_droplets(rng)
    for _ in range(3):
        X = gain * X
        p = refit(p, X, y)
    assert p.contains(X).all() and (p.margin > 300 * abs(gain) ** 3).all()


@pytest.mark.parametrize("noise", [0, 0.01])
def test_a_stuck_reading_leaves_a_mixture_as_it_is(rng, noise):
    m = Mixture(np.add.outer([-3, -1, 1, 3], [-3j, -1j, 1j, 3j]).ravel(), 0.09)
    new = refit(m, rng.normal([1.2, 2.9], noise, (300, 2)))
    assert (new.means == m.means).all() and (new.covariances == m.covariances).all()


def test_scattered_glitches_are_no_jump(rng):
    points, state = np.array([0, 1, 0.5 + 0.9j]), rng.integers(3, size=2000)
    z = points[state] + rng.normal(0, 0.15, (2000, 2)) @ [1, 1j]
    p = sepcore.fit(z, state).partition
    for _ in range(10):
        spoilt = np.r_[z[:1000], rng.uniform(-15, 15, (30, 2)) @ [1, 1j]]
        assert wrong(refit(p, spoilt), z, state) < 0.005


@pytest.mark.parametrize(
    ("gain", "offset"), [(1, -0.7), (1, 0.75), (0.68, -0.44), (1.29, 0.28), (2.3, -0.64)]
)
def test_the_order_of_widening_peaks_says_which_is_which(rng, gain, offset):
    number = rng.choice(4, 4000, p=[0.3, 0.35, 0.25, 0.1])
    x = gain * rng.normal(number, 0.07 * np.sqrt(1 + 0.5 * number)) + offset
    p = Partition([1.0], [-np.inf, 0.5, 1.5, 2.5, np.inf], range(4), 0.1, feature_range=[[-0.3, 3.4]])
    assert wrong(refit(p, x), x, number) == 0


@pytest.mark.parametrize("angle", [0.1, 1.2, 2.0, 3.0, -2.4])
def test_a_preamble_of_two_points_turns_the_whole_constellation(rng, angle):
    clean, sent = qam(rng, 20_000, 0.1)
    z, pilots = 0.3 * np.exp(1j * angle) * clean + 1, np.isin(sent, [0, 63])
    points = np.add.outer(np.arange(-7, 8, 2), 1j * np.arange(-7, 8, 2)).ravel()
    for model in (QAM, Mixture(points, 1.0)):
        assert wrong(refit(model, z[pilots], sent[pilots]), z, sent) == 0


@pytest.mark.parametrize("shift", [0.9, -1.4, 30])
def test_labelled_rows_of_one_level_shift_an_even_grid(rng, shift):
    x, y = pam(rng, [1])
    assert refit(PAM, x + shift, y).boundaries[0][1:-1] == pytest.approx(np.r_[-2, 0, 2] + shift, abs=0.02)


def test_a_cut_does_not_take_the_room_of_a_class_with_no_rows(rng):
    p = Partition([1.0], [-np.inf, 0, 3, np.inf], range(3), 0.1)
    y = rng.integers(2, size=4000)
    assert refit(p, rng.normal(3 * y - 1.5, 0.7), y).boundaries[0][2] == pytest.approx(3, abs=0.2)


def test_a_dozen_labelled_shots_turn_a_projection(rng):
    p, state = Partition([1.0, 0], [-np.inf, 0, np.inf], [0, 1], 0.1), np.arange(1000) % 2
    z = 1j * (2 * state - 1 + rng.normal(0, 0.2, (1000, 2)) @ [1, 1j]) + 5
    assert wrong(refit(p, z[:12], state[:12]), z, state) < 0.005


def test_short_chunks_move_a_mixture(rng):
    points = np.array([0, 1, 0.5 + 0.9j])
    m = Mixture(points, 0.15**2)
    for offset in 0.04 * np.arange(20):
        m = refit(m, rng.choice(points, 20) + offset + rng.normal(0, 0.15, (20, 2)) @ [1, 1j])
    assert np.abs(m.means @ [1, 1j] - points - offset).max() < 0.2


def test_two_labelled_points_in_the_plane_are_no_singular_problem():
    # With this seed, rounding makes the equations for the map exactly singular.
    rng = np.random.default_rng(3)
    angle, noise = rng.uniform([0, 0.13], [6.3, 0.22])
    points, state = np.array([[0, 0], [np.cos(angle), np.sin(angle)]]), rng.choice(2, 600, p=[0.5, 0.5])
    X = points[state] + noise * rng.normal(size=(600, 2)) + rng.normal(0, 0.2, 2)
    assert wrong(refit(Mixture(points, noise**2), X, state), X, state) < 0.01


@pytest.mark.parametrize("dark", [0.3, 0.6, 1.1, 1.6])
def test_dark_counts_alone_are_no_two_states(rng, dark):
    y = rng.integers(2, size=4000)
    x = rng.poisson(np.where(y, 16, dark))
    p = sepcore.fit(x, y).partition
    for model in (p, sepcore.calibrate(p, x, y)):
        for _ in range(5):
            model = refit(model, rng.poisson(dark, 300))
        assert wrong(model, x, y) < wrong(p, x, y) + 0.005


@pytest.mark.parametrize("leaked", [12, 6 + 6j])
def test_a_state_that_the_mixture_lacks_does_not_move_it(rng, leaked):
    z = rng.choice([0, 6, leaked], 1500, p=[0.1, 0.65, 0.25]) + rng.normal(size=(1500, 2)) @ [1, 1j]
    assert refit(Mixture([0j, 6], 1.0), z).means @ [1, 1j] == pytest.approx([0, 6], abs=0.3)


def test_a_few_pilots_that_are_a_symbol_late_are_refused(rng):
    points = np.add.outer([-3, -1, 1, 3], [-3j, -1j, 1j, 3j]).ravel()
    for sent in rng.integers(16, size=(30, 32)):
        with pytest.raises(FitError, match="check the labels"):
            refit(
                Mixture(points, 0.09), points[sent] + rng.normal(0, 0.3, (32, 2)) @ [1, 1j], np.roll(sent, 1)
            )


def test_a_costly_class_keeps_its_room_where_none_of_its_rows_lie(rng):
    best = 0.5 - 0.2**2 * np.log(30)
    p = Partition([1.0], [-np.inf, best, np.inf], [0, 1], 0.02, class_costs=[1, 30])
    for y in rng.integers(2, size=(20, 1000)):
        assert refit(p, rng.normal(y, 0.2), y).boundaries[0][1] == pytest.approx(best, abs=0.05)


def test_a_gain_carries_over_to_levels_too_rare_to_show(rng):
    number = rng.poisson(1.5, 3000).clip(max=7)
    x = 1.2 * rng.normal(number, 0.1)
    assert (
        wrong(refit(Partition([1.0], [-np.inf, *np.arange(7) + 0.5, np.inf], range(8), 0.1), x), x, number)
        == 0
    )


def test_pilots_of_an_idle_link_invert_nothing(rng):
    p = Partition([1.0], [-np.inf, 0, np.inf], [0, 1], 0.1)
    for sent in rng.integers(2, size=(40, 16)):
        with contextlib.suppress(FitError):
            assert refit(p, rng.normal(0, 0.2, 16), sent).predict([-1, 1]).tolist() == [0, 1]


def test_two_levels_carry_no_chance_gain_out_to_the_others(rng):
    p = Partition([1.0], [-np.inf, *np.arange(7) + 0.5, np.inf], range(8), 0.1)
    for model in (p, Mixture(np.arange(8.0), 0.17**2)):
        found = [refit(model, rng.normal(y + 0.4, 0.17), y) for y in np.tile([0, 1], (20, 8))]
        assert sum(each.predict([7.1, 6.7]).tolist() == [7, 6] for each in found) >= 19
