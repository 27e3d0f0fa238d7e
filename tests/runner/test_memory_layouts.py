"""However rows lie, and whatever call came before, each gets the result that it has in a plain matrix."""

import functools
import itertools
import threading
import tracemalloc

import numpy as np
import pytest

import sepcore
from sepcore._model import base
from sepcore._runner.columns import TableRows
from sepcore._runner.leading import Flat

pytestmark = pytest.mark.kernels
CALLS = ["assign", "predict", "contains", "clearance", "net", "net.predict", "proba", "most probable", "llr"]


def calls_for(d):
    _, _, p = sepcore.make_separable(10, shape=(4, 3)[: min(d, 2)], n_features=d, n_classes=3, seed=d)
    net, m = sepcore.build_network(p, 0.01), sepcore.Mixture(np.eye(4, d, -1) + np.c_[:4], 1.0, np.arange(4))
    llr = functools.partial(m.llr, bits=[[0, 0], [0, 1], [1, 1], [1, 0]])
    calls = [p.assign, p.predict, p.contains, p.clearance, net, net.predict, m.predict_proba, m.predict, llr]
    return dict(zip(CALLS, calls, strict=True)), (p, net, m)


def rows(*shape, dtype="f4"):
    return (3 * np.random.default_rng(shape).normal(size=shape)).astype(dtype)


FRAMES = {
    "packed": lambda: rows(5, 7, 2),
    "a guard between frames": lambda: rows(5, 9, 2)[:, 2:],
    "long frames": lambda: rows(3, 2500, 2, dtype="i2")[:, 100:],
    "transposed": lambda: rows(4, 3, 5, 2, dtype="f8").transpose(2, 0, 1, 3),
    "converted": lambda: rows(3, 9, 2, dtype="i8")[::-1, ::2],
    "broadcast": lambda: np.broadcast_to(rows(6, 2), (3, 6, 2)),
    "no frames": lambda: rows(0, 4, 2),
    "empty frames": lambda: rows(4, 0, 2),
}


@pytest.mark.parametrize("name", CALLS)
@pytest.mark.parametrize("frames", FRAMES)
def test_leading_axes_come_back(name, frames):
    call, X = calls_for(2)[0][name], FRAMES[frames]()
    flat = call(X.reshape(-1, 2))
    expected = flat.reshape(*X.shape[:-1], *flat.shape[1:])
    for out in None, None, np.empty_like(expected, order="C"), np.empty_like(expected, order="F"):
        result = call(X, out=out)
        assert result.shape == expected.shape and np.array_equal(result, expected)
        assert out is None or result is out


@pytest.mark.parametrize("frames", FRAMES)
def test_counts_add_over_leading_axes(frames):
    X = FRAMES[frames]()
    for model in calls_for(2)[1]:
        c, y = len(model.classes), np.random.default_rng(0).integers(3, size=X.shape[-2::-1]).T
        expected = np.bincount((y * c + model.predict(X)).ravel(), minlength=c * c).reshape(c, c)
        assert np.array_equal(model.confusion(X, y), expected)
        for _ in range(2):
            count = model.count(X, by="class") if isinstance(model, sepcore.Partition) else model.count(X)
            assert np.array_equal(count, expected.sum(axis=0))


def test_frames_of_symbols():
    p, Y = calls_for(2)[1][0], rows(4, 6, 2).view("c8")[..., 0]
    assert np.array_equal(p.predict(Y[..., None]), p.predict(Y.ravel()).reshape(4, 6))
    assert np.array_equal(sepcore.reference.assign(p, Y[..., None]), p.assign(Y[..., None]))
    with pytest.raises(ValueError, match=r"last axis holds the features.*X\[\.\.\., None\]"):
        p.predict(Y)
    with pytest.raises(ValueError, match=r"y has shape \(24,\); expected \(4, 6\)"):
        p.confusion(Y[..., None], np.zeros(24, int))
    Y[2, 3] = np.nan
    with pytest.raises(ValueError, match=r"row \(2, 3\) of X holds NaN"):
        p.predict(Y[..., None])


def test_any_run_of_rows_is_read_and_written():
    array = np.arange(3 * 5 * 4 * 2).reshape(3, 5, 4, 2)[:, 1:, :3]
    for start, stop in itertools.combinations(range(37), 2):
        target, expected = np.zeros((3, 5, 4, 2), int)[:, 1:, :3], np.zeros((36, 2), int)
        expected[start:stop] = array.reshape(36, 2)[start:stop]
        Flat(target, 3).write(start, Flat(array, 3).read(start, stop))
        assert np.array_equal(target.reshape(36, 2), expected)


@pytest.mark.parametrize("name", CALLS)
@pytest.mark.parametrize("d", [1, 2, 5])
def test_a_call_does_not_depend_on_the_one_before(name, d):
    rng, used = np.random.default_rng(d), calls_for(d)[0][name]
    for dtype, order in itertools.product(["f4", "i2", "f8"], "CF"):
        X = np.array(rows(3000, d, dtype=dtype), order=order)
        expected = calls_for(d)[0][name](X)
        for n, step in itertools.product([1, 70, 16, 1400, 1, 333, 16], [1, 1, -2]):
            chosen = (
                slice(start := int(rng.integers(1500)), start + n) if step == 1 else slice(2 * n, 0, step)
            )
            assert np.array_equal(used(X[chosen]), expected[chosen])


@pytest.mark.parametrize("name", CALLS[:6])
def test_a_call_like_the_last_skips_the_runner_and_allocates_nothing(name, monkeypatch):
    call, X = calls_for(2)[0][name], rows(2, 50, 2).view("c8")
    expected, second = call(X)[1], X[1]
    out = np.empty_like(expected)
    call(second, out=out)
    monkeypatch.setattr(base, "rows_for", None)
    tracemalloc.start()
    call(second, out=out)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert np.array_equal(out, expected) and peak < 200


def test_a_call_like_the_last_is_checked_like_any_other():
    p, X = calls_for(1)[1][0], rows(8, 1, dtype="f8")
    read_only, bad = np.broadcast_to(np.empty(8), 8), np.where(np.c_[:8] == 5, np.inf, X)
    for given, options, message in [
        (X, {"out": X[:, 0]}, "overlaps"),
        (X, {"out": np.empty(7)}, "out has shape"),
        (X, {"out": np.empty(8, "i8")}, "out has dtype"),
        (X, {"out": read_only}, "read-only"),
        (X, {"workers": 0}, "workers"),
        (X, {"nan_policy": "omit"}, "nan_policy"),
        (X.reshape(4, 2), {}, "last axis"),
        (bad, {}, "row 5"),
    ]:
        p.clearance(X)
        with pytest.raises(ValueError, match=message):
            p.clearance(given, **options)


def test_a_list_after_an_array_of_another_type_keeps_its_own():
    p = sepcore.Partition([1.0], [0, 0.7, 2], [0, 1], 0.1)
    net = sepcore.build_network(p)
    for X, label, dtype in [(np.float32([0.7]), 0, "f4"), ([0.7], 1, "f8"), ([[0.7]], 1, "f8")] * 2:
        assert p.predict(X).tolist() == [label] and net(X).dtype == dtype
    with pytest.raises(ValueError, match="row 0 of X"):
        p.predict([np.nan])


def test_threads_share_a_model_but_no_working_memory():
    net, blocks = calls_for(3)[1][1], rows(4, 900, 3)
    expected, wrong = net(blocks), []

    def work(at):
        wrong.extend(not np.array_equal(net(blocks[at]), expected[at]) for _ in range(200))

    threads = [threading.Thread(target=work, args=(at,)) for at in range(4)]
    for step in threading.Thread.start, threading.Thread.join:
        list(map(step, threads))
    assert len(wrong) == 800 and not any(wrong)


def tables_of(X, piece):
    pa, pd, pl = map(pytest.importorskip, ["pyarrow", "pandas", "polars"])
    whole = pa.table({f"x{at}": np.ascontiguousarray(column) for at, column in enumerate(X.T)})
    arrow = pa.Table.from_batches(whole.to_batches(piece))
    frame = pd.DataFrame(X.T.copy().T, copy=False)
    return [arrow, pl.from_arrow(arrow, rechunk=False), frame, arrow.to_pandas(types_mapper=pd.ArrowDtype)]


@pytest.mark.parametrize("dtype", ["f4", "f8", "i2", "u1"])
@pytest.mark.parametrize(("d", "piece"), [(1, 4000), (2, 9001), (3, 4000), (20, 9001), (3, 100)])
def test_the_kernels_read_columns_where_they_lie(dtype, d, piece, monkeypatch):
    X, calls = np.abs(rows(9001, d)).astype(dtype), calls_for(d)[0]
    monkeypatch.setattr(TableRows, "read", None)
    for table in tables_of(X, piece):
        assert piece == 100 or not base.rows_for(calls_for(d)[1][0], table).copies
        for name in "assign", "clearance", "net", "llr":
            assert np.array_equal(calls[name](table), calls[name](X))


def test_arrow_that_is_no_table_or_hides_a_null(abc):
    pa, dataset = pytest.importorskip("pyarrow"), pytest.importorskip("pyarrow.dataset")
    table = pa.table({"x": pa.array([0.5, None, 2.5]).dictionary_encode(null_encoding="encode")})
    assert abc.assign(table, nan_policy="propagate").tolist() == [0, -1, 2]
    with pytest.raises(TypeError, match=r"X\.to_table\(\)"):
        abc.predict(dataset.dataset(table))
    with pytest.raises(TypeError, match=r"X\.read_all\(\)"):
        abc.predict(table.to_reader())
