import numpy as np
import pytest
from scipy.special import ndtr

from sepcore import fit

RNG = np.random.default_rng(0)
LABELS = np.arange(600) % 2
OVERLAP = RNG.standard_normal((600, 2)) + np.outer(LABELS, [2, 0])


def test_a_cost_moves_the_cut_as_bayes_rule_says_and_leaves_the_counts():
    result = fit(OVERLAP, np.array(["a", "b"])[LABELS], class_weight={"b": 7})
    p = result.partition
    assert p.shape == (2,) and p.boundaries[0][1] == pytest.approx(1 - np.log(7) / 2, abs=0.2)
    assert result.counts.sum(axis=0).tolist() == [300, 300]
    assert result.training_error == pytest.approx(np.mean((p.predict(OVERLAP) == "b") != LABELS))


def test_only_the_proportions_of_costs_count():
    small, large = (
        fit(OVERLAP, LABELS, class_weight={0: s, 1: 4 * s}).partition for s in (2.0**-20, 2.0**20)
    )
    assert small == large


def test_copies_of_every_row_are_no_evidence():
    X, y = RNG.standard_normal((150, 2)), RNG.integers(2, size=150)
    assert fit(X, y, sample_weight=np.full(150, 50)).partition.labels.size <= 2


def test_counts_of_a_few_values_are_evidence():
    result = fit(np.arange(12.0) ** 1.5, np.arange(12) % 2, sample_weight=np.full(12, 50))
    assert result.separable and result.partition.shape == (12,)


@pytest.mark.parametrize(
    "options", [{"class_weight": "balanced"}, {"sample_weight": np.repeat([1, 100], [3000, 30])}]
)
def test_a_rare_class_of_whole_numbers_is_not_memorised(options):
    y = np.repeat([0, 1], [3000, 30])
    assert fit(np.rint(30 * RNG.normal(2.5 * y)), y, **options).partition.shape == (2,)


def test_a_costly_class_is_not_taken_for_stray_labels():
    y = np.repeat([0, 1, 2], [1500, 1500, 30])
    means = np.array([[0, 0], [20, 0], [0, 2]])
    p = fit(means[y] + RNG.standard_normal((len(y), 2)), y, class_weight="balanced").partition
    assert np.mean(p.predict(means[2] + RNG.standard_normal((5000, 2))) == 2) > ndtr(1) - 0.15


def test_a_rare_class_keeps_its_share_of_a_sample_of_many_rows():
    y = np.repeat([0, 1], [30_000, 100])
    p = fit(RNG.normal(2 * y), y, class_weight="balanced").partition
    assert p.shape == (2,) and p.boundaries[0][1] == pytest.approx(1, abs=0.3)


def test_a_class_that_costs_nothing_gives_way():
    assert fit([0, 0, 0, 0, 1, 1], [0, 0, 0, 1, 1, 1], class_weight={0: 0}).partition.predict([0]) == 1


@pytest.mark.parametrize(
    ("class_weight", "message"),
    [
        ({"c": 2}, "class_weight has the label 'c', but y has only 'a', 'b'"),
        ({"b": -1}, r"class_weight\['b'\] is -1"),
        ({"b": np.inf}, r"class_weight\['b'\] is inf"),
        ({"b": "2"}, r"class_weight\['b'\] is '2'"),
        ({"a": 0, "b": 0}, "zero for every class"),
        ("even", "class_weight is 'even'"),
        ([1, 2], r"class_weight is \[1, 2\]"),
    ],
)
def test_bad_costs_are_refused_by_entry(class_weight, message):
    with pytest.raises((ValueError, TypeError), match=message):
        fit([0, 1], ["a", "b"], class_weight=class_weight)


def small_or_whole(kind):
    rng, y = np.random.default_rng(1), np.arange(50 if kind == "small" else 300) % 2
    X = rng.standard_normal((len(y), 2)) + y[:, None]
    return (X if kind == "small" else np.rint(X[:, :1] * 50 if kind == "fine" else X * 4)), y


@pytest.mark.parametrize("copies", [3, 50])
@pytest.mark.parametrize("kind", ["small", "fine", "coarse"])
def test_a_table_that_is_copied_whole_gives_the_same_fit(kind, copies):
    X, y = small_or_whole(kind)
    once, copied = fit(X, y), fit(np.tile(X, (copies, 1)), np.tile(y, copies))
    assert copied.partition == once.partition and once.partition.shape == (2,)
    assert copied.cross_validated_error == pytest.approx(once.cross_validated_error)


def test_uneven_copies_of_a_small_table_are_no_evidence():
    X, y = small_or_whole("small")
    result = fit(X, y, sample_weight=1 + np.arange(len(y)) % 5)
    assert result.partition.shape == (2,) and result.cross_validated_error > 0.1


@pytest.mark.parametrize(
    "settings",
    [np.arange(40.0), np.geomspace(1, 100, 30), np.indices((5, 8)).reshape(2, -1).T ** 2],
    ids=["even", "logarithmic", "two factors"],
)
def test_replicates_of_a_design_are_evidence(settings):
    y = np.random.default_rng(0).integers(2, size=len(settings))
    assert fit(np.repeat(settings, 50, axis=0), np.repeat(y, 50)).separable
