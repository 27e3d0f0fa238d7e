import numpy as np
import pandas as pd
import pytest

from sepcore import Mixture, Partition, describe_levels

SLICER = Partition([1.0], [-np.inf, 0, 50, 100, np.inf], ["z", "y", "x", "w"], margin=1)


def test_a_table_of_the_labels_that_have_rows():
    table = pd.DataFrame(describe_levels(SLICER, [200.0, -4.5, -1.5, -2.0, -3.25, 7.0]))
    assert list(table) == ["label", "rows", "share", "centre_0", "width_0"]
    assert table["label"].tolist() == ["z", "y", "w"] and table["rows"].tolist() == [4, 1, 1]
    assert table["centre_0"].tolist() == [-2.625, 7, 200] and table["share"].sum() == pytest.approx(1)


def test_centres_and_widths_along_each_projection_ignore_outliers():
    rng = np.random.default_rng(0)
    p = Partition([[1.0, 1.0], [0.0, 2.0]], [[-np.inf, 5, np.inf], [-np.inf, np.inf]], [[0], [1]], margin=1)
    X = np.r_[rng.normal(0, [0.3, 0.4], (9000, 2)), rng.normal(5, 1, (3000, 2)), [[1e9, 1e9]]]
    table = describe_levels(p, X)
    found = [table[name] for name in ("centre_0", "centre_1", "width_0", "width_1")]
    np.testing.assert_allclose(found, [[0, 10], [0, 10], [0.5, 2**0.5], [0.8, 2]], atol=0.1)
    table = describe_levels(p, X, in_features=True)
    found = [table[name] for name in ("centre_0", "centre_1", "width_0", "width_1")]
    np.testing.assert_allclose(found, [[0, 5], [0, 5], [0.3, 1], [0.4, 1]], atol=0.1)


def test_whole_readings_and_their_histogram_give_a_fraction_of_a_code():
    codes = np.random.default_rng(1).normal(20.3, 2.2, 50_000).round()
    values, counts = np.unique(codes, return_counts=True)
    table = describe_levels(SLICER, codes)
    assert (table["centre_0"][0], table["width_0"][0]) == pytest.approx((20.3, 2.2), abs=0.08)
    np.testing.assert_equal(describe_levels(SLICER, np.r_[values, 75], sample_weight=np.r_[counts, 0]), table)
    density = describe_levels(SLICER, values, sample_weight=counts / 50_000)
    assert (density["rows"][0], density["width_0"][0]) == pytest.approx((1, table["width_0"][0]))


def test_levels_with_no_noise_have_no_width():
    table = describe_levels(SLICER, np.repeat([-3, 20, 70], 10))
    assert table["centre_0"].tolist() == [-3, 20, 70] and not table["width_0"].any()


def test_bad_input():
    with pytest.raises(TypeError, match="expected a Partition"):
        describe_levels(Mixture([0, 1], 1), [0.0])
    with pytest.raises(ValueError, match=r"X\[1, 0\] is nan"):
        describe_levels(SLICER, [0, np.nan])
