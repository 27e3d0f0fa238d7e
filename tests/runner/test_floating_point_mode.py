"""Answers do not depend on the floating-point mode that another library has left behind."""

import contextlib
import ctypes
import platform
import subprocess

import numpy as np
import pytest

import sepcore
from sepcore import Partition
from sepcore._runner import run

FLUSH_TO_ZERO, SUBNORMALS_ARE_ZERO, EXCEPTION_FLAGS = 0x8000, 0x0040, 0x003F
ROUNDINGS = 0x2000, 0x4000, 0x6000
SOURCE = """
    #include <fenv.h>
    unsigned get(void) { return __builtin_ia32_stmxcsr(); }
    void set(unsigned mode) {
        /* Rounding down is set as C sets it. The other two are set in this register alone. */
        fesetround((mode & 0x6000) == 0x2000 ? FE_DOWNWARD : FE_TONEAREST);
        __builtin_ia32_ldmxcsr(mode);
    }
"""


@pytest.fixture(scope="module")
def register(tmp_path_factory, cc):
    if platform.machine() != "x86_64":
        pytest.skip("sets the mode through x86's control register")
    library = tmp_path_factory.mktemp("mode") / "mode.so"
    subprocess.run(
        [*cc, "-shared", "-fPIC", "-xc", "-", "-lm", "-o", library], input=SOURCE.encode(), check=True
    )
    return ctypes.CDLL(str(library))


@pytest.fixture(params=[FLUSH_TO_ZERO, SUBNORMALS_ARE_ZERO, FLUSH_TO_ZERO | SUBNORMALS_ARE_ZERO, *ROUNDINGS])
def odd_mode(request, register):
    @contextlib.contextmanager
    def context():
        usual = register.get()
        register.set(usual | request.param)
        try:
            yield
            assert register.get() | EXCEPTION_FLAGS == usual | request.param | EXCEPTION_FLAGS
        finally:
            register.set(usual)

    return context


@pytest.mark.parametrize("n_rows", [2, 5000, 2_000_000])
@pytest.mark.parametrize("dtype", ["float32", "float64", ">f4"])
@pytest.mark.parametrize("d", [1, 2])
def test_a_subnormal_row_keeps_its_side(odd_mode, monkeypatch, n_rows, dtype, d):
    monkeypatch.setattr(run, "available_cores", lambda: 2)
    tiny = 1e-310 if dtype == "float64" else 1e-40
    X = np.ones((n_rows, d), dtype)
    X[[0, -1]] = [[-tiny], [tiny]]
    with odd_mode():
        p = Partition([0.5] * d, [-np.inf, 0, np.inf], [0, 1], 5e-324)
        cells, counts, inside, clearance = p.assign(X), p.count(X), p.contains(X[[0, -1]]), p.clearance(X[:1])
    assert (cells[0], cells[-1], counts[0]) == (0, 1, 1) and inside.all()
    assert clearance == p.clearance(X[:1])


def test_models_and_proofs_are_the_same(odd_mode, tmp_path):
    def everything():
        p = Partition([1.0], boundaries, [0, 1, 0], 0.1)
        net = sepcore.build_network(p, 1e-310)
        sepcore.save(net, tmp_path / "net.json")
        return sepcore.load(tmp_path / "net.json"), net.certify("float32", 3), net(X).tobytes()

    boundaries, X = np.array([-1, 1e-320, 1, 2]), np.linspace(-1, 2, 50)
    with odd_mode():
        found = everything()
    assert found == everything()


def test_the_mode_is_put_back_after_an_error(odd_mode, abc):
    with odd_mode(), pytest.raises(ValueError, match="NaN"):
        abc.assign([np.nan])


def test_numpy_set_to_raise_changes_nothing():
    rng = np.random.default_rng(0)
    y = rng.integers(0, 3, 600)
    X = rng.normal(size=(600, 2)) + 5 * np.array([[0, 0], [1, 0], [0, 1]])[y]

    def everything():
        p = sepcore.fit(X, y).partition
        net, mixture, many = sepcore.build_network(p), sepcore.calibrate(p, X, y), np.tile(X, (9, 1))
        calls = (p.predict, p.contains, p.clearance, net, mixture.predict_proba)
        return sepcore.find_levels(X), sepcore.refit(p, X), [call(many).tobytes() for call in calls]

    with np.errstate(all="raise"):
        found = everything()
    assert found == everything()
