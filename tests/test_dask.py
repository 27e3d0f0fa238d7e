"""Lazy prediction, and predict --scheduler on a cluster of processes that the test starts."""

import os
import pickle
import socket
import time
from pathlib import Path

import cloudpickle
import dask
import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pyarrow.parquet as pq
import pytest
from distributed import Client, LocalCluster
from limits import HUNG_SECONDS

import sepcore
import sepcore.dask
from sepcore._jobs.cluster import answers_from_cluster
from sepcore._jobs.predictions import Predictor
from sepcore._tables.parquet import ParquetTable

X, Y, PARTITION = sepcore.make_separable(4000, shape=(4, 3), n_features=3, seed=0)
NETWORK = sepcore.build_network(PARTITION)


@pytest.mark.parametrize("chunks", [((4, 0, 4), (3,)), ((8,), (1, 2)), (1, 1)])
def test_any_chunks_give_the_eager_result(chunks):
    rows = da.from_array(X[:8].astype(np.float32), chunks=chunks)
    labels, outputs = sepcore.dask.predict(NETWORK, rows), sepcore.dask.evaluate(NETWORK, rows)
    assert (labels.shape, labels.dtype) == ((8,), Y.dtype)
    assert (outputs.shape, outputs.dtype) == ((8, 12), np.float32)
    np.testing.assert_array_equal(labels.compute(), Y[:8])
    np.testing.assert_array_equal(outputs.compute(), NETWORK(X[:8].astype(np.float32)))
    np.testing.assert_array_equal(outputs[5:, 2].compute(), outputs.compute()[5:, 2])


@pytest.mark.parametrize("by", ["cell", "class"])
def test_counts_are_summed_over_chunks(by):
    expected = np.bincount(PARTITION.assign(X)).reshape(4, 3) if by == "cell" else np.bincount(Y)
    gaps = np.vstack([X, np.full((5, 3), np.nan)])
    array = da.from_array(gaps, chunks=((1000, 0, 3005), (1, 2)))
    frame = dd.from_pandas(pd.DataFrame(gaps), npartitions=7)
    for rows in (array, array[~(array[:, 0] > 1e9)], frame):
        lazy = sepcore.dask.count(NETWORK, rows, by=by, nan_policy="propagate")
        assert (lazy.shape, lazy.dtype) == (expected.shape, np.int64)
        np.testing.assert_array_equal(lazy.compute(), expected)
    with pytest.raises(ValueError, match="in chunk 2, row 3000 of X"):
        sepcore.dask.count(PARTITION, array).compute()
    with pytest.raises(ValueError, match="by is 'row'"):
        sepcore.dask.count(PARTITION, array, by="row")


def test_a_complex_column_and_any_fill_value_act_as_in_predict():
    labels = np.array(["A", "B"], object)
    p = sepcore.Partition([1, 1], [0, 5, 9], labels, 0.1, feature_names=["z.real", "z.imag"])
    table = pd.DataFrame({"other": 0.0, "z": [1 + 1j, np.nan, 3 + 4j]})
    lazy = sepcore.dask.predict(p, dd.from_pandas(table, 2), nan_policy="propagate", fill_value=-1)
    assert lazy.compute().tolist() == ["A", -1, "B"]


def test_leading_axes_are_kept_or_counted_over():
    frames = X.reshape(10, 8, 50, 3)
    rows = da.from_array(frames, chunks=(4, 5, 50, 2))
    labels, outputs = sepcore.dask.predict(PARTITION, rows), sepcore.dask.evaluate(NETWORK, rows)
    assert (labels.shape, outputs.shape) == ((10, 8, 50), (10, 8, 50, 12))
    np.testing.assert_array_equal(labels.compute(), Y.reshape(10, 8, 50))
    np.testing.assert_array_equal(outputs.compute(), NETWORK(frames))
    np.testing.assert_array_equal(sepcore.dask.count(PARTITION, rows).compute(), PARTITION.count(X))


def test_a_mixture_labels_and_counts():
    m = sepcore.Mixture(X[:5], 1.0, list("abcab"))
    for rows in da.from_array(X, chunks=(1500, 2)), dd.from_pandas(pd.DataFrame(X), 3):
        np.testing.assert_array_equal(sepcore.dask.predict(m, rows).compute(), m.predict(X))
        np.testing.assert_array_equal(sepcore.dask.count(m, rows).compute(), m.count(X))


def test_complex_rows_in_chunks_of_unknown_size(model):
    rows = da.from_array(np.array([1 + 2j, -1, 3 + 4j]), chunks=2)
    assert sepcore.dask.predict(model, rows[rows.real > 0]).compute().tolist() == ["A", "B"]


def test_frames_are_matched_by_name_and_keep_their_index(model):
    frame = pd.DataFrame(
        {"note": list("abcd"), "y": [2, 0, 4, 300], "x": [1, -1, 3, 1500]}, index=[5, 6, 7, 8]
    )
    rows = dd.from_pandas(frame, npartitions=4)
    rows = rows[rows.x > 0]
    lazy = sepcore.dask.predict(model, rows)
    labels = lazy.compute()
    assert (labels.name, labels.dtype, labels.to_dict()) == ("label", lazy.dtype, {5: "A", 7: "B", 8: "C"})
    assert rows.assign(label=lazy).compute().label.tolist() == ["A", "B", "C"]
    network = sepcore.build_network(model)
    outputs = sepcore.dask.evaluate(network, rows).compute()
    assert outputs.columns.tolist() == ["A", "B", "C"]
    np.testing.assert_array_equal(outputs, network(frame[frame.x > 0]))


def test_a_wrong_input_fails_at_once_and_a_bad_row_when_computed(model):
    with pytest.raises(ValueError, match=r"expected \(N, 2\)"):
        sepcore.dask.predict(model, da.zeros((5, 3)))
    with pytest.raises(ValueError, match="lacks"):
        sepcore.dask.predict(model, dd.from_dict({"x": [1]}, npartitions=1))
    with pytest.raises(TypeError, match="expected a Dask array"):
        sepcore.dask.predict(model, np.zeros((5, 2)))
    with pytest.raises(TypeError, match="expected a Network"):
        sepcore.dask.evaluate(model, da.zeros((5, 2)))
    gappy = pd.DataFrame({"x": [1, 1, 1, np.nan], "y": 2})
    for rows in (da.from_array(gappy.to_numpy(), chunks=2), dd.from_pandas(gappy, npartitions=2)):
        lazy = sepcore.dask.predict(model, rows)
        with pytest.raises(ValueError, match="in chunk 1, row 1"):
            lazy.compute()
        filled = sepcore.dask.predict(model, rows, nan_policy="propagate", fill_value="?")
        assert filled.compute().tolist() == ["A", "A", "A", "?"]


@pytest.mark.parametrize("as_frame", [False, True])
def test_a_large_model_is_in_the_graph_once(as_frame):
    _, _, large = sepcore.make_separable(1, shape=50_000, n_classes=3, seed=0)
    rows = da.zeros((1000, 2), chunks=(1, 2))
    lazy = sepcore.dask.predict(large, dd.from_dask_array(rows) if as_frame else rows)
    # Task by task, as a scheduler sends them: one pickle of the whole graph would hide the copies.
    graph = dask.optimize(lazy)[0].__dask_graph__()
    sizes = [len(cloudpickle.dumps(task)) for task in dict(graph).values()]
    assert len(sizes) > 1000
    assert sum(size > len(pickle.dumps(large)) / 2 for size in sizes) == 1


def test_a_task_starts_no_threads(monkeypatch):
    counts, evaluate = [], sepcore.Network.__call__

    def watched(net, rows, **options):
        counts.append(options["workers"])
        return evaluate(net, rows, **options)

    monkeypatch.setattr(sepcore.Network, "__call__", watched)
    sepcore.dask.evaluate(NETWORK, da.from_array(X, chunks=1000)).compute(scheduler="synchronous")
    assert set(counts) == {1}


@pytest.fixture(scope="module")
def client():
    """Two tests each kill a worker. A third is left even where no nanny replaces them, as under qemu."""
    with (
        LocalCluster(
            n_workers=3,
            threads_per_worker=1,
            processes=True,
            host="127.0.0.1",
            dashboard_address=None,
            scheduler_kwargs={"dashboard": False, "dashboard_address": "127.0.0.1:0"},
            memory_limit=None,
        ) as cluster,
        Client(cluster, set_as_default=False) as client,
    ):
        yield client


@pytest.fixture
def dataset(run):
    Path("d").mkdir()
    for part, rows in enumerate(np.split(X, 20)):
        pd.DataFrame(rows, columns=list("abc")).to_parquet(f"d/part.{part}.parquet", row_group_size=70)
    sepcore.save(PARTITION, "m.json")


def kill_a_worker(client, holding):
    """Kill the worker that holds a key with this prefix."""
    address = next(
        where[0] for key, where in client.who_has().items() if str(key).startswith(holding) and where
    )
    os.kill(client.run(os.getpid, workers=[address])[address], 9)


def test_arrays_survive_the_death_of_a_worker(client, tmp_path):
    gate = tmp_path / "open"

    def held_back(rows, block_id=None):
        while block_id[0] >= 10 and not gate.exists():
            time.sleep(0.02)
        return rows

    rows = da.from_array(X, chunks=(200, 3)).map_blocks(held_back, meta=X[:0])
    labels = sepcore.dask.predict(PARTITION, rows)
    early = client.persist(labels.blocks[:10])
    client.gather(client.futures_of(early))
    whole = client.compute(labels)
    try:
        kill_a_worker(client, holding=f"('{early.name}")
        assert not whole.done()
    finally:
        gate.touch()
    np.testing.assert_array_equal(whole.result(timeout=HUNG_SECONDS), Y)


@pytest.mark.usefixtures("dataset")
def test_the_command_gives_the_local_result_on_a_cluster(run, client, monkeypatch):
    monkeypatch.setattr("sepcore._jobs.cluster._TASK_CELLS", 1500)
    # As on a slow network, every transfer then outlasts a poll.
    monkeypatch.setattr("sepcore._jobs.cluster._POLL_SECONDS", 1e-3)
    options = ["predict", "m.json", "d", "--outputs", "--keep", "b"]
    run(*options, "-o", "local.parquet")
    assert run(*options, "-o", "far.parquet", "--scheduler", client.scheduler.address).status == 0
    assert pq.read_table("far.parquet").equals(pq.read_table("local.parquet"))
    assert pq.read_table("far.parquet")["label"].to_pylist() == Y.tolist()

    pd.DataFrame({"a": [0] * 150 + [None], "b": 0, "c": 0}).to_parquet("d/part.20.parquet", row_group_size=70)
    run(*options, "--scheduler", client.scheduler.address).fails_with("part.20.parquet, row 151, column 'a'")
    np.save("d.npy", X)
    run("predict", "m.json", "d.npy", "--scheduler", client.scheduler.address).fails_with("needs Parquet")


@pytest.mark.not_under_wine("Dask's client never gives up there")
@pytest.mark.usefixtures("dataset")
def test_a_scheduler_that_does_not_answer_is_named(run):
    with socket.socket() as deaf, dask.config.set({"distributed.comm.timeouts.connect": "200ms"}):
        deaf.bind(("127.0.0.1", 0))
        address = f"tcp://127.0.0.1:{deaf.getsockname()[1]}"
        run("predict", "m.json", "d", "--scheduler", address).fails_with("cannot reach", address)


@pytest.mark.usefixtures("dataset")
def test_the_command_survives_the_death_of_the_worker_that_holds_the_model(client):
    predictor = Predictor(PARTITION, None, [0, 1, 2], [], skip_missing=False)
    batches = answers_from_cluster(client.scheduler.address, predictor, ParquetTable("d", "d"))
    positions = [next(batches).positions]
    kill_a_worker(client, holding="loads")
    positions += [answers.positions for answers in batches]
    np.testing.assert_array_equal(PARTITION.classes[np.concatenate(positions)], PARTITION.predict(X))


@pytest.mark.parametrize("classes", [[3, 4], [False, True], [b"a", b"b"]])
def test_outputs_are_selected_by_class_and_written_to_parquet(classes, tmp_path):
    net = sepcore.build_network(sepcore.Partition([1.0], [0, 1, 2], classes, 0.1), 0.01)
    outputs = sepcore.dask.evaluate(net, dd.from_pandas(pd.DataFrame({"v": [0.5, 1.5]}), npartitions=2))
    assert outputs.columns.tolist() == classes
    outputs["run"] = 7
    outputs.to_parquet(tmp_path / "out")
    written = pd.read_parquet(tmp_path / "out")
    assert written.round().to_numpy().tolist() == [[1, 0, 7], [0, 1, 7]]
    assert written.columns[0] in ("3", "False", "a")
