"""Parquet data, read and classified by the workers of a Dask cluster."""

from __future__ import annotations

import asyncio
import collections
import itertools
import pickle
import time
from collections.abc import Generator
from concurrent.futures import wait
from typing import Any

from sepcore._base.extras import require
from sepcore._jobs.predictions import Predictor
from sepcore._tables.parquet import ParquetTable
from sepcore._tables.table import Table, TableError
from sepcore._tables.writers import Answers

_TASK_CELLS = 1 << 20
_WAIT_SECONDS = 30
_POLL_SECONDS = 0.25


def answers_from_cluster(address: str, predictor: Predictor, table: Table) -> Generator[Answers, None, None]:
    """Yield the answers in order. Only a few tasks run ahead of the writer, so memory stays bounded."""
    if not isinstance(table, ParquetTable):
        raise TableError(
            f"{table.name}: --scheduler needs Parquet data, at a path that every worker can read"
        )
    distributed = require("distributed", "dask")
    pieces = table.split(rows=_TASK_CELLS // (1 + predictor.n_outputs + len(predictor.keep)))
    try:
        client = distributed.Client(address, set_as_default=False)
    except (OSError, ValueError) as error:
        raise RuntimeError(f"cannot reach the scheduler at {address} ({error})") from None
    with client:
        _wait_for_a_worker(client, address)
        # A task, unlike scattered data, is run again if the worker that holds its result dies.
        shared = client.submit(pickle.loads, pickle.dumps(predictor), pure=False)
        tasks = (client.submit(_answer, shared, piece, pure=False) for piece in pieces)
        running: collections.deque = collections.deque()
        for done in range(1, len(pieces) + 1):
            ahead = 2 * max(1, sum(client.nthreads().values()))
            running.extend(itertools.islice(tasks, max(0, ahead - len(running))))
            try:
                batches = _result(running.popleft(), client, address)
            except (distributed.KilledWorker, distributed.CancelledError) as error:
                raise RuntimeError(f"the cluster at {address} gave up: {error}") from None
            for answers in batches:
                answers.fraction_done = done / len(pieces)
                yield answers


def _result(task: Any, client: Any, address: str) -> list[Answers]:
    """A task whose last worker is lost would wait for another for ever."""
    # Dask's own timeout would cancel a slow transfer.
    fetch = asyncio.run_coroutine_threadsafe(client.gather(task, asynchronous=True), client.loop.asyncio_loop)
    while not wait([fetch], _POLL_SECONDS).done:
        _wait_for_a_worker(client, address)
    return fetch.result()


def _wait_for_a_worker(client: Any, address: str) -> None:
    deadline = time.monotonic() + _WAIT_SECONDS
    while not client.nthreads():
        if time.monotonic() > deadline:
            raise RuntimeError(f"the cluster at {address} has had no worker for {_WAIT_SECONDS} s")
        time.sleep(_POLL_SECONDS)


def _answer(predictor: Predictor, piece: ParquetTable) -> list[Answers]:
    # The cluster already runs one task to a core.
    return list(predictor.answers(piece, workers=1))
