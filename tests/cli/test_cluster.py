"""`predict --scheduler` when the cluster fails."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from distributed import LocalCluster

from sepcore._jobs import cluster as jobs
from sepcore._tables import writers


@pytest.mark.filterwarnings("ignore::ResourceWarning")
def test_the_loss_of_the_last_worker_ends_the_wait(run, model, monkeypatch):
    monkeypatch.setattr(jobs, "_WAIT_SECONDS", 0.5)
    monkeypatch.setattr(jobs, "_TASK_CELLS", 10)
    pd.DataFrame(np.ones((200, 2)), columns=["x", "y"]).to_parquet("d.parquet", row_group_size=10)
    Path("out.csv").write_text("old")
    options = {"processes": False, "n_workers": 1, "threads_per_worker": 1, "dashboard_address": None}
    with LocalCluster(host="127.0.0.1", protocol="tcp://", **options) as cluster:

        def write_one_batch_and_lose_the_worker(file, layout, batches, *options):
            next(batches)
            cluster.sync(cluster.workers[0].close)
            list(batches)

        monkeypatch.setattr(writers, "_write_text", write_one_batch_and_lose_the_worker)
        outcome = run(
            "predict", "m.json", "d.parquet", "-o", "out.csv", "--scheduler", cluster.scheduler_address
        )
    outcome.fails_with("has had no worker")
    assert Path("out.csv").read_text() == "old"
