import doctest
import os

import pytest

# No test or example opens a window.
os.environ["MPLBACKEND"] = "Agg"


@pytest.fixture(autouse=True)
def _doctests_write_to_a_scratch_folder(request, monkeypatch):
    if isinstance(getattr(request.node, "dtest", None), doctest.DocTest):
        monkeypatch.chdir(request.getfixturevalue("tmp_path"))
        if request.node.name.endswith("to_torch"):
            pytest.importorskip("torch")
