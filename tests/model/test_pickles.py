"""Pickles that release 785cf37 wrote still load, although their classes have moved."""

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
}


@pytest.mark.skipif(np.lib.NumpyVersion(np.__version__) < "1.26.1", reason="NumPy 2 pickled the arrays")
@pytest.mark.parametrize("kind", CHECKS)
def test_a_released_pickle_loads_before_sepcore_is_imported(python, kind):
    if kind == "classifier":
        pytest.importorskip("sklearn")
    python(f"""
        import pickle
        it = pickle.loads({(PICKLES / f"785cf37-{kind}.pickle").read_bytes()!r})
        import sepcore
        assert {CHECKS[kind]}
    """)
