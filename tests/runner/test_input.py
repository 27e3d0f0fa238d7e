"""What X and out may be. Every rule is checked through every row-wise call."""

import tracemalloc
from decimal import Decimal
from fractions import Fraction

import numpy as np
import pytest
import scipy.sparse

from sepcore import Partition, build_network, make_separable

pytestmark = pytest.mark.kernels


@pytest.fixture(params=["assign", "predict", "contains", "clearance", "net", "net.predict"])
def call_on(request):
    def bind(p):
        if request.param.startswith("net"):
            return build_network(p) if request.param == "net" else build_network(p).predict
        return getattr(p, request.param)

    bind.name = request.param
    return bind


def noisy(d, n_rows=301):
    X, _, p = make_separable(n_rows, shape=(4, 3) if d > 1 else 5, n_features=d, n_classes=4, seed=d)
    return X + np.random.default_rng(0).normal(0, 0.3, X.shape), p


def assert_same_bits(found, expected):
    assert (found.dtype, found.shape, found.tobytes()) == (expected.dtype, expected.shape, expected.tobytes())


@pytest.mark.parametrize("dtype", ["f4", "f8"])
@pytest.mark.parametrize("d", [1, 2, 3, 4, 7, 16, 301])
def test_layout_and_batch_do_not_change_a_bit(each_backend, call_on, d, dtype, tmp_path):
    X, p = noisy(d)
    X, call = X.astype(dtype), call_on(p)
    expected = call(X)
    np.save(tmp_path / "X.npy", X)
    for same in (
        np.load(tmp_path / "X.npy", mmap_mode="r"),
        np.asfortranarray(X),
        X[::-1, ::-1].copy()[::-1, ::-1],
        np.repeat(X, 2, axis=0)[::2],
        np.repeat(X, 2, axis=1)[:, ::2],
        X.astype(X.dtype.newbyteorder()),
        np.frombuffer(b"\0" + X.tobytes(), dtype, offset=1).reshape(X.shape),
        np.ma.masked_array(X),
    ):
        assert_same_bits(call(same), expected)
    assert_same_bits(call(X[::-1]), expected[::-1])
    assert_same_bits(call(np.broadcast_to(X[5], X.shape)), np.repeat(expected[5:6], len(X), axis=0))
    assert_same_bits(np.concatenate([call(part) for part in np.split(X, [0, 1, 3, 10, 139])]), expected)


@pytest.mark.parametrize("dtype", ["?", "i1", "u2", ">i4", "i8", "u8", "f2", "g", "O"])
def test_other_dtypes_count_as_float64(call_on, dtype):
    X, p = noisy(3)
    X = np.abs(X).round().astype(dtype)
    assert_same_bits(call_on(p)(X), call_on(p)(X.astype(float)))
    assert_same_bits(call_on(p)(X.tolist()), call_on(p)(X.astype(float)))


@pytest.mark.parametrize(("complex_type", "real_type"), [("c8", "f4"), ("c16", "f8"), (">c8", "f4")])
def test_complex_is_two_features(call_on, complex_type, real_type):
    X, p = noisy(2)
    signal = (X[:, 0] + 1j * X[:, 1]).astype(complex_type)
    assert_same_bits(call_on(p)(signal[::3]), call_on(p)(X[::3].astype(real_type)))


def test_no_rows(call_on):
    X, p = noisy(3)
    for empty in (X[:0], []):
        assert_same_bits(call_on(p)(empty), call_on(p)(X)[:0])


@pytest.mark.parametrize(
    "X",
    [
        np.array([0, 2**53 + 1]),
        np.array([0, 2**63 - 1]),
        np.array([0, 2**64 - 1], "u8"),
        [0.5, 2**53 + 1],
        [0, 10**400],
        [0, Fraction(1, 3)],
        [Decimal("0.5"), Decimal("0.1")],
        pytest.param(
            np.array([0, 1], "g") / 3,
            marks=pytest.mark.skipif(np.dtype("g").itemsize == 8, reason="long double is double here"),
        ),
    ],
)
def test_numbers_that_float64_cannot_hold(abc, call_on, X):
    with pytest.raises(ValueError, match=r"X\[1, 0\] is .*float64 cannot hold exactly"):
        call_on(abc)(X)


def test_large_integers_that_it_can(abc):
    assert abc.assign(np.array([-(2**63), 2**62])).tolist() == [0, 2]


@pytest.mark.parametrize(
    "X",
    [
        0.5,
        None,
        "0.5",
        ["0.5"],
        [None],
        {"x": 1},
        [[1], [1, 2]],
        np.zeros((2, 1, 2)),
        np.zeros((2, 1), complex),
        np.zeros(2, complex),
        np.zeros(2, "M8[s]"),
        scipy.sparse.csr_matrix(np.ones((2, 1))),
        np.ma.masked_array([0.5, 1.5], [False, True]),
    ],
    ids=repr,
)
def test_what_is_not_rows_of_numbers(abc, call_on, X):
    with pytest.raises((TypeError, ValueError), match=r"^X.*expected"):
        call_on(abc)(X)


def test_a_wrong_width(abc, call_on):
    with pytest.raises(ValueError, match=r"shape \(4, 2\); expected \(N, 1\)"):
        call_on(abc)(np.zeros((4, 2)))


@pytest.mark.parametrize("bad", [np.nan, np.inf, -np.inf])
@pytest.mark.parametrize("dtype", ["f4", "f8"])
@pytest.mark.parametrize("a", [[1, 0], [0.5, 0], [[1, 0], [2, 0]]])
def test_rows_that_are_not_finite(each_backend, call_on, a, dtype, bad):
    cuts, n = [-np.inf, 0, 1e-9, 1e-3, 1, np.inf], np.ndim(a)
    call = call_on(Partition(a, [cuts] * n, np.arange(5**n).reshape([5] * n), 1e-10))
    X = np.full((700, 2), 0.25, dtype)
    expected = call(X)
    X[[301, 699], 1] = X[302, 0] = bad
    with pytest.raises(ValueError, match="row 301 of X"):
        call(X)
    fill = {"fill_value": -7} if "predict" in call_on.name else {}
    expected[[301, 302, 699]] = {"assign": -1, "contains": False}.get(call_on.name, -7 if fill else np.nan)
    np.testing.assert_array_equal(call(X, nan_policy="propagate", **fill), expected)


@pytest.mark.parametrize(
    ("dtype", "fill"),
    [("U1", "long"), ("U1", 0), ("U1", None), ("u1", -1), ("i1", 300), ("i8", 0.5), ("i8", np.nan), ("?", 2)],
)
def test_a_fill_value_is_required_and_must_fit(dtype, fill):
    p = Partition([1.0], [0, 1, 2], np.array([0, 1]).astype(dtype), 0.1)
    with pytest.raises(ValueError, match="needs fill_value"):
        p.predict([0.5], nan_policy="propagate")
    with pytest.raises(ValueError, match="does not fit"):
        p.predict([0.5], nan_policy="propagate", fill_value=fill)


@pytest.mark.parametrize(
    "keywords", [{"workers": 0}, {"workers": 1.5}, {"workers": True}, {"nan_policy": "omit"}]
)
def test_bad_keywords(abc, call_on, keywords):
    with pytest.raises((TypeError, ValueError), match=f"{next(iter(keywords))} is"):
        call_on(abc)([0.5], **keywords)


def test_out(call_on, tmp_path):
    X, p = noisy(3)
    call = call_on(p)
    expected = call(X)
    mapped = np.memmap(tmp_path / "out", expected.dtype, "w+", shape=expected.shape)
    for out in (np.zeros_like(expected), np.zeros_like(expected, order="F")[::-1], mapped):
        assert call(X, out=out) is out
        assert_same_bits(out, expected)


def test_a_wrong_out(call_on):
    X, p = noisy(8)
    call = call_on(p)
    right = call(X)
    overlapping = X.ravel().view(right.dtype)[: right.size].reshape(right.shape)
    for out, message in [
        (right[1:], r"shape \(300,.*expected \(301,"),
        (right.astype("f2"), f"dtype float16; expected {right.dtype}"),
        (right.tolist(), "out is a list; expected"),
        (np.broadcast_to(right, right.shape), "read-only"),
        (overlapping, "overlaps X"),
    ]:
        with pytest.raises((TypeError, ValueError), match=message):
            call(X, out=out)


@pytest.fixture(params=["pandas", "polars", "pyarrow"])
def table(request):
    library = pytest.importorskip(request.param)
    return library.table if request.param == "pyarrow" else library.DataFrame


NAMED = Partition([1.0, 10.0], [0, 5, 15, 25], [0, 1, 2], 0.1, feature_names=["ones", "tens"])


def test_tables_are_matched_by_name(call_on, table):
    columns = {"note": ["a", "b", "c"], "tens": [0, 1, 2], "ones": [1.0, 4.9, 1.5]}
    call = call_on(NAMED)
    assert_same_bits(call(table(columns)), call([[1, 0], [4.9, 1], [1.5, 2]]))
    assert len(call(table(columns)[:0])) == 0
    with pytest.raises(ValueError, match=r"lacks the column.*'tens'"):
        call(table({"ones": [1.0], "Tens": [1.0]}))
    with pytest.raises(TypeError, match=r"X\['tens'\].*expected"):
        call(table({"ones": [1.0], "tens": ["1"]}))
    with pytest.raises(ValueError, match=r"X\['tens'\]\[1\].*cannot hold"):
        call(table({"ones": [1.0, 1.0], "tens": [1, 2**53 + 1]}))


def test_tables_without_names_go_by_position(table, abc):
    floats = table({"x": np.float32([0.5, 2.5])})
    assert abc.assign(floats).tolist() == abc.assign(floats["x"]).tolist() == [0, 2]
    assert build_network(abc)(floats).dtype == np.float32


def test_nulls_are_nan(table):
    for columns in (
        {"ones": [1, None, 1], "tens": [0, 1, 2]},
        {"ones": [True, None, True], "tens": [0, 1, 2]},
    ):
        X = table(columns)
        for same in (X, getattr(X, "convert_dtypes", lambda X=X: X)()):
            assert NAMED.assign(same, nan_policy="propagate").tolist() == [0, -1, 2]


@pytest.mark.parametrize("dtype", ["f8", ">f8", "i8", "i1"])
def test_no_whole_copy_is_made(call_on, dtype):
    p = noisy(16)[1]
    X, call = np.ones((600_000, 16), dtype), call_on(p)
    tracemalloc.start()
    result = call(X)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak - result.nbytes < 16e6


def test_more_than_2_to_the_31_elements(tmp_path):
    d = 2**11
    X = np.memmap(tmp_path / "sparse", np.float32, "w+", shape=(2**20 + 2, d))
    X[-1] = 1
    p = Partition(np.ones(d), [-1, 1, 2 * d], [0, 1], 0.1)
    # Rows 8 GB apart exercise the wide offsets without reading all that lies between.
    assert p.assign(X[:: 2**20 + 1]).tolist() == build_network(p).predict(X[:: 2**20 + 1]).tolist() == [0, 1]
    every_row = np.lib.stride_tricks.sliding_window_view(X.ravel()[-(2**20 + 2 * d) :], d)
    assert every_row.size > 2**31
    assert p.assign(every_row).nonzero()[0].tolist() == list(range(2**20 + 1, 2**20 + d + 1))


def test_a_quantity_is_read_where_dask_is_not_installed(python):
    pytest.importorskip("pint")
    program = """
        import sys
        sys.modules["dask"] = None
        import pint, sepcore
        p = sepcore.Partition([1.0], [0, 1, 2], [5, 6], 0.1, units=["V"])
        print(p.predict(pint.Quantity([0.5, 1.5], "V")).tolist())
    """
    assert python(program).stdout.strip() == "[5, 6]"
