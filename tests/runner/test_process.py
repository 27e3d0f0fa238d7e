"""Threads, signals, fork and import: how the library behaves in a process."""

import os
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import sepcore
from sepcore._kernels.axis import supported_backends
from sepcore._runner import run

linux_only = pytest.mark.skipif(sys.platform != "linux", reason="uses fork or affinity")


@pytest.fixture(scope="module")
def problem():
    X, _, p = sepcore.make_separable(300_001, shape=(5, 4), n_features=5, n_classes=3, seed=0)
    return X * 1.1, sepcore.build_network(p)


@pytest.fixture
def eight_cores(monkeypatch):
    monkeypatch.setattr(run, "available_cores", lambda: 8)
    monkeypatch.delenv("OMP_NUM_THREADS", raising=False)


@pytest.fixture
def started(monkeypatch):
    threads, start = [], threading.Thread.start
    monkeypatch.setattr(threading.Thread, "start", lambda self: (threads.append(self), start(self))[1])
    return threads


@pytest.mark.kernels
def test_any_number_of_workers_gives_the_same_bits(problem, eight_cores, started):
    X, net = problem
    p = net.partition
    for call in (net, net.predict, p.assign, p.predict, p.contains, p.clearance):
        expected = call(X, workers=1).tobytes()
        assert all(call(X, workers=workers).tobytes() == expected for workers in (2, 3, 7))
    assert len(started) == 6 * (1 + 2 + 6)


@pytest.mark.kernels
def test_one_model_serves_many_threads(problem):
    X, net = problem
    fresh = sepcore.build_network(net.partition)
    with ThreadPoolExecutor(4) as pool:
        assert np.array_equal(np.vstack(list(pool.map(fresh, np.array_split(X, 40)))), net(X))


def test_the_first_bad_row_is_named_whichever_thread_meets_it(problem, eight_cores):
    X, net = problem
    X = X.copy()
    X[150_000::20_000] = np.nan
    with pytest.raises(ValueError, match="row 150000 of"):
        net(X)


@pytest.mark.parametrize(
    ("setting", "others"), [("1", 0), ("3", 2), ("2,1", 1), ("0", 7), ("many", 7), ("99", 7)]
)
def test_omp_num_threads(problem, eight_cores, started, monkeypatch, setting, others):
    monkeypatch.setenv("OMP_NUM_THREADS", setting)
    X, net = problem
    net(X)
    net(X[:100])
    assert len(started) == others


@linux_only
def test_affinity_shrunk_after_import(problem, started, monkeypatch):
    monkeypatch.delenv("OMP_NUM_THREADS", raising=False)
    X, net = problem
    cores = os.sched_getaffinity(0)
    os.sched_setaffinity(0, {min(cores)})
    try:
        net(X)
        net(X, workers=4)
    finally:
        os.sched_setaffinity(0, cores)
    assert not started


@linux_only
def test_threads_then_fork_then_threads(python):
    done = python("""
        import os, sepcore
        X, y, p = sepcore.make_separable(500_000, seed=0)
        assert (p.predict(X, workers=2) == y).all()
        if os.fork() == 0:
            os._exit(42 if (p.predict(X, workers=2) == y).all() else 1)
        print(os.waitstatus_to_exitcode(os.wait()[1]))
    """)
    assert done.stdout == "42\n"


@linux_only
@pytest.mark.parametrize("workers", [1, 2])
def test_ctrl_c_stops_a_call_midway(python, workers):
    # The whole call would take minutes, and writes its rows in order.
    done = python(f"""
        import signal, threading, numpy as np, sepcore
        p = sepcore.Partition([1], range(20_001), np.arange(20_000) % 2, 0.1)
        net = sepcore.build_network(p, scale=1e-4)
        out = np.full((4_000_000, 2), -1.0)
        signal.signal(signal.SIGALRM, signal.default_int_handler)
        signal.setitimer(signal.ITIMER_REAL, 0.3)
        try:
            net(np.zeros(len(out)), out=out, workers={workers})
        except KeyboardInterrupt:
            print((out[:, 0] >= 0).mean() < 0.05, threading.active_count())
    """)
    assert done.stdout == "True 1\n"


def test_import_loads_nothing_heavier_than_numpy(python):
    done = python("""
        import sys, numpy
        before = {name.partition(".")[0] for name in sys.modules}
        import sepcore
        added = {name.partition(".")[0] for name in sys.modules} - before - sys.stdlib_module_names
        print([name for name in added if "cython" not in name], sys.float_info.min / 2 > 0)
    """)
    assert done.stdout == "['sepcore'] True\n"


@pytest.mark.parametrize("order", ["sepcore, torch", "torch, sepcore"])
def test_beside_torch(python, order):
    done = python(
        f"import sys, {order}; sepcore.make_separable(300_000); print(sys.float_info.min / 2)", False
    )
    if "No module named 'torch'" in done.stderr:
        pytest.skip("PyTorch is not installed")
    assert float(done.stdout) > 0


@pytest.mark.parametrize("name", supported_backends())
def test_a_backend_can_be_forced(python, name):
    assert python("import sepcore; print(sepcore.backend())", SEPCORE_BACKEND=name).stdout == f"{name}\n"


def test_an_unknown_backend_raises(python):
    assert "SEPCORE_BACKEND is 'abacus'" in python("import sepcore", False, SEPCORE_BACKEND="abacus").stderr


@pytest.mark.skipif(not hasattr(os, "fork"), reason="Windows has no fork")
def test_a_fork_while_another_thread_prepares_a_model(python):
    done = python("""
        import os, signal, threading, warnings, sepcore
        from sepcore._model import partition
        warnings.simplefilter("ignore")
        entered, forked, cells = threading.Event(), threading.Event(), partition.Cells
        def slowly(*arguments):
            partition.Cells = cells
            entered.set()
            forked.wait()
            return cells(*arguments)
        partition.Cells = slowly
        p = sepcore.Partition([1.0], [0, 1, 2], [5, 7], 0.1)
        threading.Thread(target=p.predict, args=([0.5],)).start()
        entered.wait()
        if not os.fork():
            signal.alarm(20)
            os._exit(int(p.predict([1.5])[0]))
        forked.set()
        print(os.waitstatus_to_exitcode(os.wait()[1]))
    """)
    assert done.stdout == "7\n"
