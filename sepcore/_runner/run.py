"""The batch runner: every row-wise call spreads its rows over threads, and meets its errors, here."""

from __future__ import annotations

import itertools
import math
import os
import threading
from collections.abc import Callable
from typing import Any, Literal, NamedTuple, Protocol

import numpy as np
from numpy.typing import NDArray

from sepcore._base.checks import whole_number
from sepcore._kernels.kernel import CHUNK_WORK, LEAST_WORK_PER_THREAD
from sepcore._kernels.mode import DefaultMode
from sepcore._runner.cores import available_cores
from sepcore._runner.leading import Flat, row_name
from sepcore._runner.rows import Rows

NanPolicy = Literal["raise", "propagate"]


class RowKernel(Protocol):
    """What the runner needs of a `Kernel`, which Python may also supply."""

    @property
    def dtype(self) -> np.dtype[Any]: ...
    @property
    def shape(self) -> tuple[int, ...]: ...
    @property
    def row_work(self) -> int: ...
    def __call__(self, X: Any, out: NDArray[Any], side: NDArray[Any] | None = None) -> int: ...
    def repeat(self, X: Any, workers: Any, out: Any, nan_policy: Any) -> NDArray[Any] | None: ...


class PythonKernel(NamedTuple):
    """A function of X, `out` and any side input, as a kernel."""

    function: Callable[..., int]
    dtype: np.dtype[Any]
    shape: tuple[int, ...]
    row_work: int

    def __call__(self, X: Any, out: NDArray[Any], side: NDArray[Any] | None = None) -> int:
        return self.function(X, out) if side is None else self.function(X, out, side)

    def repeat(self, X: Any, workers: Any, out: Any, nan_policy: Any) -> None:
        return None


# Gives the side input of the rows from one number up to another: a value for each.
Side = Callable[[int, int], NDArray[Any]]

# Converted input and staged output, over all threads. Checking a conversion briefly triples it.
_BUFFER_BYTES = 2**22
# The counts of all threads but the first take at most 16 MB.
_SPARE_COUNTS = 2**21


def _thread_count(workers: int | None, work: int) -> int:
    useful = work // LEAST_WORK_PER_THREAD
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
    kernel: RowKernel,
    rows: Rows,
    workers: int | None,
    out: NDArray[Any] | None,
    nan_policy: NanPolicy,
    side: Side | None = None,
) -> NDArray[Any]:
    """Apply `kernel` to all rows. The result has X's leading shape, and then the kernel's."""
    threads = _thread_count(_checked_options(workers, nan_policy), rows.shape[0] * kernel.row_work)
    shape, dtype = (*rows.leading, *kernel.shape), kernel.dtype
    if out is None:
        out = np.empty(shape, dtype)
    else:
        _check_out(out, shape, dtype, rows)
    target = np.asarray(out)
    staged = not target.flags.carray
    flat = Flat(target, len(rows.leading))

    def process(start: int, X: Any) -> int:
        stop = start + len(X)
        block = np.empty((len(X), *kernel.shape), dtype) if staged else flat.read(start, stop)
        bad_row = kernel(X, block, None if side is None else side(start, stop))
        if staged:
            flat.write(start, block)
        return bad_row

    buffered = math.prod(kernel.shape) * dtype.itemsize if rows.copies or staged or dtype.hasobject else 0
    _in_chunks(process, rows, kernel.row_work, buffered, threads, nan_policy)
    return out


def run_counts(
    kernel: RowKernel,
    rows: Rows,
    workers: int | None,
    out: NDArray[np.int64] | None,
    nan_policy: NanPolicy,
    side: Side | None = None,
    row_bytes: int = 0,
) -> NDArray[np.int64]:
    """Like `run`, for a kernel that adds each finite row to a count. A row needs `row_bytes` of memory."""
    if out is not None:
        _check_out(out, kernel.shape, kernel.dtype, rows)
    threads = _thread_count(_checked_options(workers, nan_policy), rows.shape[0] * kernel.row_work)
    # Each thread has counts of its own, and all but one set of them are extra memory.
    threads = min(threads, 1 + _SPARE_COUNTS // math.prod(kernel.shape))
    counts = {threading.get_ident(): np.zeros(kernel.shape, np.int64)}

    def process(start: int, X: Any) -> int:
        if threading.get_ident() not in counts:
            counts[threading.get_ident()] = np.zeros(kernel.shape, np.int64)
        return kernel(X, counts[threading.get_ident()], None if side is None else side(start, start + len(X)))

    _in_chunks(process, rows, kernel.row_work, max(row_bytes, rows.copies), threads, nan_policy)
    total, *others = counts.values()
    for other in others:
        total += other
    if out is None:
        return total
    out[...] = total
    return out


def _checked_options(workers: int | None, nan_policy: NanPolicy) -> int | None:
    if nan_policy not in ("raise", "propagate"):
        raise ValueError(f"nan_policy is {nan_policy!r}; expected 'raise' or 'propagate'")
    if workers is None or (type(workers) is int and workers > 0):
        return workers
    return whole_number(workers, "workers", 1)


def _in_chunks(
    process: Callable[[int, Any], int],
    rows: Rows,
    row_work: int,
    buffered: int,
    threads: int,
    nan_policy: NanPolicy,
) -> None:
    """Cover all rows. If `buffered` is not 0, each takes that many bytes beside a float64 copy of itself."""

    def cover(start: int, stop: int) -> None:
        for first, last in itertools.pairwise([start, *rows.seams(start, stop), stop]):
            bad_row = process(first, rows.for_kernel(first, last))
            if bad_row >= 0 and nan_policy == "raise":
                raise ValueError(
                    f"row {row_name(first + bad_row, rows.leading)} of X holds NaN or infinity; "
                    "drop such rows, or pass nan_policy='propagate'"
                )

    n_rows, n_features = rows.shape
    chunk = min(CHUNK_WORK // row_work, -(-n_rows // threads))
    if buffered:
        chunk = min(chunk, _BUFFER_BYTES // threads // (8 * n_features + buffered))
    with DefaultMode():
        if 0 < n_rows <= chunk:
            cover(0, n_rows)
        else:
            _spread(cover, n_rows, max(chunk, 1), threads)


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
