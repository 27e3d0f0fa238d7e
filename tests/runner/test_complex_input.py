"""A complex column is two features: its real part, then its imaginary part."""

import numpy as np
import pytest
from numpy.lib.stride_tricks import sliding_window_view

import sepcore
from sepcore import Partition

pytestmark = pytest.mark.kernels


def as_real(Z):
    return np.stack([Z.real, Z.imag], axis=-1).reshape(len(Z), -1)


@pytest.mark.parametrize("dtype", ["complex64", "complex128", ">c8", "clongdouble"])
def test_any_layout_gives_what_the_real_features_give(dtype):
    rng = np.random.default_rng(0)
    windows = sliding_window_view((rng.normal(size=900) + 1j * rng.normal(size=900)).astype(dtype), 3)
    net = sepcore.build_network(sepcore.make_separable(1, shape=(3, 4), n_features=6, seed=0)[2])
    p = net.partition
    for Z in (windows, windows[:, ::-1], windows[::2], np.asfortranarray(windows)):
        for call in (p.assign, p.contains, p.clearance, p.count, net):
            found, expected = call(Z), call(as_real(Z))
            assert found.dtype == expected.dtype and np.array_equal(found, expected)


def test_the_wrong_width_is_explained():
    with pytest.raises(
        ValueError, match=r"complex of shape \(5, 3\), which counts as 6 features; expected 3"
    ):
        Partition([1, 1, 1], [0, 1], [0], 0.1).assign(np.ones((5, 3), complex))


def test_complex_columns_of_a_data_frame():
    pd = pytest.importorskip("pandas")
    frame = pd.DataFrame({"t": [0.0, 0.0], "z": [1 + 5j, 5 + 1j]})
    cuts = [-np.inf, 0, np.inf]
    named = Partition([1, -1], cuts, ["lo", "hi"], 0.1, feature_names=["z.imag", "z.real"])
    assert named.predict(frame).tolist() == ["hi", "lo"]
    assert Partition([0, 1, -1], cuts, [0, 1], 0.1).predict(frame).tolist() == [0, 1]
    assert Partition([1, -1], cuts, [0, 1], 0.1).predict(frame["z"]).tolist() == [0, 1]
    fitted = sepcore.fit(frame, [0, 1]).partition
    assert fitted.feature_names == ("t", "z.real", "z.imag") and fitted.predict(frame).tolist() == [0, 1]
    assert sepcore.fit(frame["z"], [0, 1]).partition.projections.shape[1] == 2
