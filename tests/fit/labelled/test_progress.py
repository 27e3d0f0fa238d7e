import numpy as np

import sepcore
from sepcore._fit.common import progress


def test_a_stale_report_is_repeated_and_a_fresh_one_is_not(monkeypatch):
    calls = []
    with progress.reporting(lambda *call: calls.append(call)) as report:
        report(0.5, "half")
        monkeypatch.setattr(progress, "LONGEST_SILENCE", np.inf)
        progress.still_working()
        monkeypatch.setattr(progress, "LONGEST_SILENCE", -1)
        progress.still_working()
    progress.still_working()
    assert calls == [(0.5, "half")] * 2


def test_fit_mixture_reports_from_within_its_long_steps(monkeypatch):
    monkeypatch.setattr(progress, "LONGEST_SILENCE", -1)
    calls = []
    sepcore.fit_mixture([0, 2], [1, 1], [0, 1], progress=lambda *call: calls.append(call))
    assert calls[0][0] == 0 and calls[-1] == (1, "done") and len(calls) > 10
