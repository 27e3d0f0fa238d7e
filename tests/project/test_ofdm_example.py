import runpy
from pathlib import Path

import pytest


def test_int8_values_decode_as_well_as_the_reference_and_need_each_subcarriers_noise(tmp_path):
    pytest.importorskip("komm")
    pytest.importorskip("matplotlib")
    example = runpy.run_path(str(Path(__file__).parents[2] / "examples/ofdm_receiver.py"))
    (rates,) = example["main"](tmp_path / "rates.png", snrs=[10], n_frames=16)
    ours, reference, with_one_noise = rates.values()
    assert 0 < reference < 0.1 and ours == pytest.approx(reference, rel=0.25) and with_one_noise > 1.5 * ours
    assert (tmp_path / "rates.png").read_bytes().startswith(b"\x89PNG")
