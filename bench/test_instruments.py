"""Exact decisions on the samples that instruments produce, beside the memory floor. `out` is reused."""

import functools

import boost_histogram
import numpy as np
import pytest
from scipy.signal import oaconvolve
from turns import floor

import sepcore
from sepcore._cli import _instruments as instruments

# Far more than any cache holds, so that the floor is that of main memory.
INPUT_BYTES = 2**27
QAM16, QAM256 = (functools.partial(instruments.qam, side=side) for side in (4, 16))
# The workload, the bytes of a row, and the most times the floor that `predict` should take.
DECISIONS = {
    ("pam4", "int8"): (instruments.pam, 1, 1.5),
    ("pam4", "int16"): (instruments.pam, 2, 1.5),
    ("pam4", "float32"): (instruments.pam, 4, 2),
    ("qam16", "int16"): (QAM16, 4, 4),
    ("qam256", "complex64"): (QAM256, 8, 4),
    ("traces", "int8"): (instruments.traces, 256, 2),
    ("traces", "int16"): (instruments.traces, 512, 1.5),
    ("traces", "float32"): (instruments.traces, 1024, 1.5),
}


def beside_the_floor(call, work):
    out = call(work.X)
    calls = {"ours": lambda: call(work.X, workers=1, out=out), "floor": floor(work.samples, out)}
    return {name: (function, len(out)) for name, function in calls.items()}


def check(work):
    p, X = work.partition, work.X[:20_000]
    assert np.array_equal(p.predict(X), p.labels.ravel()[sepcore.reference.assign(p, X)])
    assert 0.003 < np.mean(p.predict(X) != work.y[:20_000]) < 0.03


@pytest.mark.parametrize(("name", "dtype"), DECISIONS)
def test_predict(compare, seed, name, dtype):
    make, row_bytes, over_floor = DECISIONS[name, dtype]
    check(work := make(INPUT_BYTES // row_bytes, dtype, seed))
    compare(
        "predict", f"{name}, {dtype}", beside_the_floor(work.partition.predict, work), {"floor": over_floor}
    )


def test_window(compare, seed):
    check(work := instruments.window(4_000_000, seed))
    taps = work.partition.projections[0].view(complex).conj()[::-1].astype(np.complex64)
    calls = beside_the_floor(work.partition.predict, work)
    for name, convolve in {"np.convolve": np.convolve, "oaconvolve": oaconvolve}.items():
        calls[name] = (functools.partial(convolve, work.samples, taps, "valid"), len(work.X))
    compare("predict", "window, complex64", calls, {"np.convolve": 3, "oaconvolve": 3}, rounds=7)


@pytest.mark.parametrize("call", ["assign", "contains", "clearance"])
def test_other_calls(compare, seed, call):
    work = QAM256(INPUT_BYTES // 8, "complex64", seed)
    function = getattr(work.partition, call)
    assert np.array_equal(function(work.X)[:1000], function(work.X[:1000].astype(complex)))
    compare("Other calls on qam256, complex64", call, beside_the_floor(function, work), rounds=7)


def test_count(compare, seed):
    work = QAM256(4_000_000, "complex64", seed)
    X, p = work.X.view(np.float32).reshape(-1, 2), work.partition
    p = sepcore.Partition(np.eye(2), p.boundaries, p.labels, p.margin)
    # Its cells for underflow and overflow are our outermost intervals.
    histogram = boost_histogram.Histogram(*(boost_histogram.axis.Variable(b[1:-1]) for b in p.boundaries))
    i, q = np.ascontiguousarray(X.T)
    assert np.array_equal(p.count(X), histogram.fill(i, q).view(flow=True))
    calls = {
        "ours": (lambda: p.count(X, workers=1), len(X)),
        "floor": (floor(X, np.empty(0)), len(X)),
        "boost-histogram": (lambda: histogram.fill(i, q), len(X)),
    }
    compare("Other calls on qam256, complex64", "count, unrotated", calls, {"boost-histogram": 15}, rounds=7)
