"""Pickles of every release still load, and new ones name no module that may move."""

import pickle
import re
from pathlib import Path

import numpy as np
import pytest

PICKLES = Path(__file__).parent / "pickles"
CHECKS = {
    "partition": "it.feature_names == ('i', 'q') and it.predict([[1.5, 0.5]]).tolist() == ['c']",
    "network": "it == sepcore.build_network(it.partition, 0.01) and it([[0.5, 1.5]]).argmax() == 1",
    "certificate": "type(it) is sepcore.Certificate and it.holds and it.dtype == 'float32'",
    "fit_result": "type(it) is sepcore.FitResult and it.counts.tolist() == [[3, 0], [0, 3]]",
    "mixture_error": "type(it) is sepcore.MixtureError and round(it.error, 6) == 0.158655",
    "classifier": "it.predict([[1], [11]]).tolist() == [0, 1] and it.predict_proba([[1]])[0, 0] > 0.5",
    "mixture": "it == sepcore.Mixture([-1, 1], 0.5, ['low', 'high'], projections=[2], feature_names=['v'])",
    "relu": "type(it) is sepcore.baselines.ReluNetwork and it.predict([[1], [11]]).tolist() == [0, 1]",
}
SAVED = sorted(PICKLES.glob("*.pickle"))
pytestmark = pytest.mark.skipif(
    np.lib.NumpyVersion(np.__version__) < "1.26.1", reason="NumPy 2 pickled the arrays"
)


def kind_of(path):
    kind = path.stem.partition("-")[2]
    if kind == "classifier":
        pytest.importorskip("sklearn")
    return kind


@pytest.mark.parametrize("path", SAVED, ids=lambda path: path.stem)
def test_a_released_pickle_loads_before_sepcore_is_imported(python, path):
    python(f"""
        import pickle
        it = pickle.loads({path.read_bytes()!r})
        import sepcore
        assert {CHECKS[kind_of(path)]}
    """)


@pytest.mark.parametrize("path", SAVED, ids=lambda path: path.stem)
def test_a_new_pickle_names_only_public_modules(path):
    import sepcore

    check = CHECKS[kind_of(path)]
    # Protocol 2 spells out each module in full.
    content = pickle.dumps(pickle.loads(path.read_bytes()), 2)
    modules = set(re.findall(rb"c(sepcore[\w.]*)\n", content))
    assert modules and modules <= {b"sepcore", b"sepcore.sklearn", b"sepcore.baselines"}
    assert eval(check, {"it": pickle.loads(content), "sepcore": sepcore})
