"""The batch runner: every row-wise call spreads its rows over threads, and meets its errors, here."""

from __future__ import annotations

import math
import os
import threading
from collections.abc import Callable
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

from sepcore._base.checks import whole_number
from sepcore._base.labels import as_fill_value
from sepcore._kernels.mode import DefaultMode
from sepcore._runner.cores import available_cores
from sepcore._runner.rows import Rows

NanPolicy = Literal["raise", "propagate"]
# Fills a C-contiguous output for a block of rows; returns the first row that is not finite, or -1.
Kernel = Callable[[NDArray[Any], NDArray[Any]], int]
# The same for one that picks among labels, and copies their bytes or those of the fill. None picks positions.
LabelKernel = Callable[[NDArray[Any], NDArray[Any], NDArray[Any] | None, bytes], int]

# Work is counted in numbers touched. A chunk takes a few milliseconds: short enough for Ctrl-C, even if
# every row needs exact arithmetic, and long enough that threads seldom meet on a page or on the GIL.
_CHUNK_WORK = 2**22
_LEAST_WORK_PER_THREAD = 2**19
# Planning chunks and threads would be a large part of a call with less work than this.
_SMALL_WORK = 2**14
# Converted input and staged output, over all threads. Checking a conversion briefly triples it.
_BUFFER_BYTES = 2**22
# The counts of all threads but the first take at most 16 MB.
_SPARE_COUNTS = 2**21


class _Required:
    def __repr__(self) -> str:
        return "<required with 'propagate'>"


NO_FILL: Any = _Required()


def _thread_count(workers: int | None, work: int) -> int:
    useful = work // _LEAST_WORK_PER_THREAD
    if useful < 2 or workers == 1:
        return 1
    if workers is None:
        allowed = os.environ.get("OMP_NUM_THREADS", "").partition(",")[0].strip()
        workers = (int(allowed) if allowed.isdecimal() else 0) or useful
    return min(workers, useful, available_cores())


def _check_out(out: Any, shape: tuple[int, ...], dtype: np.dtype[Any], rows: Rows) -> None:
    if not isinstance(out, np.ndarray):
        raise TypeError(
            f"out is a {type(out).__name__}; expected a NumPy array of shape {shape}, dtype {dtype}"
        )
    if out.shape != shape:
        raise ValueError(f"out has shape {out.shape}; expected {shape}")
    if out.dtype != dtype:
        raise ValueError(f"out has dtype {out.dtype}; expected {dtype}")
    if not out.flags.writeable:
        raise ValueError("out is read-only; expected a writable array")
    if any(np.shares_memory(out, buffer) for buffer in rows.buffers()):
        raise ValueError("out overlaps X; expected separate memory")


def run(
    kernel: Kernel,
    rows: Rows,
    row_shape: tuple[int, ...],
    dtype: np.dtype[Any],
    row_work: int,
    workers: int | None,
    out: NDArray[Any] | None,
    nan_policy: NanPolicy,
) -> NDArray[Any]:
    """Apply `kernel` to all rows. Each gives `row_shape` values of `dtype` and touches `row_work` numbers."""
    workers = _checked_options(workers, nan_policy)
    n_rows = rows.shape[0]
    if out is None:
        out = target = np.empty((n_rows, *row_shape), dtype)
        staged = False
    else:
        _check_out(out, (n_rows, *row_shape), dtype, rows)
        target = np.asarray(out)
        staged = not target.flags.carray

    if 0 < n_rows * row_work < _SMALL_WORK and not staged:
        with DefaultMode():
            bad_row = kernel(rows.for_kernel(0, n_rows), target)
        if bad_row >= 0 and nan_policy == "raise":
            raise _not_finite(bad_row)
        return out

    def process(start: int, stop: int) -> None:
        block = np.empty((stop - start, *row_shape), dtype) if staged else target[start:stop]
        bad_row = kernel(rows.for_kernel(start, stop), block)
        if bad_row >= 0 and nan_policy == "raise":
            raise _not_finite(start + bad_row)
        if staged:
            target[start:stop] = block

    buffered = target[:1].nbytes if rows.copies or staged or dtype.hasobject else 0
    _in_chunks(process, rows, row_work, buffered, _thread_count(workers, n_rows * row_work))
    return out


def run_counts(
    kernel: Callable[[NDArray[Any], NDArray[np.int64], int], int],
    rows: Rows,
    shape: tuple[int, ...],
    row_work: int,
    row_bytes: int,
    workers: int | None,
    out: NDArray[np.int64] | None,
    nan_policy: NanPolicy,
) -> NDArray[np.int64]:
    """Like `run`, for a kernel that adds each finite row to one of the counts, which it sees flat.

    The kernel is also told the number of its first row, and needs `row_bytes` of memory for each row.
    """
    n_counts = math.prod(shape)
    if out is not None:
        _check_out(out, shape, np.dtype(np.int64), rows)
    threads = _thread_count(_checked_options(workers, nan_policy), rows.shape[0] * row_work)
    # Each thread has counts of its own, and all but one set of them are extra memory.
    threads = min(threads, 1 + _SPARE_COUNTS // n_counts)
    counts = {threading.get_ident(): np.zeros(n_counts, np.int64)}

    def process(start: int, stop: int) -> None:
        if threading.get_ident() not in counts:
            counts[threading.get_ident()] = np.zeros(n_counts, np.int64)
        bad_row = kernel(rows.for_kernel(start, stop), counts[threading.get_ident()], start)
        if bad_row >= 0 and nan_policy == "raise":
            raise _not_finite(start + bad_row)

    _in_chunks(process, rows, row_work, max(row_bytes, rows.copies), threads)
    total, *others = counts.values()
    for other in others:
        total += other
    if out is None:
        return total.reshape(shape)
    out[...] = total.reshape(shape)
    return out


def _checked_options(workers: int | None, nan_policy: NanPolicy) -> int | None:
    if nan_policy not in ("raise", "propagate"):
        raise ValueError(f"nan_policy is {nan_policy!r}; expected 'raise' or 'propagate'")
    if workers is None or (type(workers) is int and workers > 0):
        return workers
    return whole_number(workers, "workers", 1)


def _not_finite(row: int) -> ValueError:
    return ValueError(f"row {row} of X holds NaN or infinity; drop such rows, or pass nan_policy='propagate'")


def _in_chunks(
    process: Callable[[int, int], None], rows: Rows, row_work: int, buffered: int, threads: int
) -> None:
    """Cover all rows. If `buffered` is not 0, each takes that many bytes beside a float64 copy of itself."""
    n_rows, n_features = rows.shape
    chunk = min(_CHUNK_WORK // row_work, -(-n_rows // threads))
    if buffered:
        chunk = min(chunk, _BUFFER_BYTES // threads // (8 * n_features + buffered))
    with DefaultMode():
        if 0 < n_rows <= chunk:
            process(0, n_rows)
        else:
            _spread(process, n_rows, max(chunk, 1), threads)


def _spread(process: Callable[[int, int], None], n_rows: int, chunk: int, threads: int) -> None:
    """Run `process` over chunks, here and in `threads` - 1 others; raise the error of the earliest chunk."""
    starts = iter(range(0, n_rows, chunk))
    taking = threading.Lock()
    finished = threading.Event()
    errors: dict[int, Exception] = {}

    def work() -> None:
        while not finished.is_set():
            with taking:
                start = next(starts, None)
            if start is None:
                return
            try:
                process(start, min(start + chunk, n_rows))
            except Exception as error:
                # Chunks are taken in order, so all earlier ones are already running and will report too.
                errors[start] = error
                finished.set()

    others = [threading.Thread(target=work, name="sepcore") for _ in range(threads - 1)]
    try:
        for thread in others:
            thread.start()
        work()
    finally:
        finished.set()
        for thread in others:
            if thread.is_alive():
                thread.join()
    if errors:
        raise errors[min(errors)]


def run_for_labels(
    kernel: LabelKernel,
    rows: Rows,
    labels: NDArray[Any],
    row_work: int,
    workers: int | None,
    out: NDArray[Any] | None,
    nan_policy: NanPolicy,
    fill_value: Any,
) -> NDArray[Any]:
    """Like `run`, for a kernel that picks one of `labels` for each row and copies its bytes."""
    if fill_value is NO_FILL and nan_policy == "propagate":
        raise ValueError("nan_policy='propagate' needs fill_value, the label for rows with NaN or infinity")
    fill = labels[:1] if fill_value is NO_FILL else as_fill_value(fill_value, labels)

    def copy_bytes(X: NDArray[Any], block: NDArray[Any]) -> int:
        return kernel(X, block, labels, fill.tobytes())

    def take_objects(X: NDArray[Any], block: NDArray[Any]) -> int:
        picks = np.empty(len(X), np.int32)
        bad_row = kernel(X, picks, None, np.int32(-1).tobytes())
        labels.take(picks, out=block, mode="clip")
        if bad_row >= 0:
            block[picks < 0] = fill
        return bad_row

    chosen = take_objects if labels.dtype.hasobject else copy_bytes
    return run(chosen, rows, (), labels.dtype, row_work + labels.itemsize // 8, workers, out, nan_policy)
