import pickle

import numpy as np
import pandas as pd
import pytest
from samples import qam

import sepcore
from sepcore import FitError, Partition, refit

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
