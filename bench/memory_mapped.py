"""100 million rows from one memory-mapped file into another: python bench/memory_mapped.py FOLDER

It writes 9 GB under FOLDER and removes it again. Memory is read from /proc, so it needs Linux.
"""

import re
import sys
import tempfile
import threading
import time
from pathlib import Path

import numpy as np

import sepcore

N_ROWS, BLOCK = 100_000_000, 1_000_000


def private_megabytes():
    """Resident memory without the mapped files' pages, which the system drops when it needs the room."""
    return int(re.search(r"RssAnon:\s*(\d+)", Path("/proc/self/status").read_text())[1]) / 1000


def measure(name, call, X, out):
    samples, finished = [private_megabytes()], threading.Event()

    def watch():
        while not finished.wait(0.01):
            samples.append(private_megabytes())

    watcher = threading.Thread(target=watch)
    watcher.start()
    start = time.perf_counter()
    call(X, out=out)
    seconds = time.perf_counter() - start
    finished.set()
    watcher.join()
    print(
        f"{name}: {N_ROWS / seconds / 1e6:.0f} million rows/s, {max(samples) - samples[0]:.1f} MB more memory"
    )


def main(folder):
    rows, labels, p = sepcore.make_separable(BLOCK, seed=0)
    X = np.memmap(folder / "X", np.float32, "w+", shape=(N_ROWS, 2))
    X.reshape(-1, BLOCK, 2)[:] = rows
    X.flush()
    X = np.memmap(folder / "X", np.float32, "r", shape=(N_ROWS, 2))

    cells = np.memmap(folder / "cells", np.int32, "w+", shape=N_ROWS)
    measure("assign", p.assign, X, cells)
    outputs = np.memmap(folder / "outputs", np.float32, "w+", shape=(N_ROWS, 20))
    measure("net(X)", sepcore.build_network(p), X, outputs)
    assert np.array_equal(cells[-BLOCK:], labels) and np.array_equal(outputs[-BLOCK:].argmax(axis=1), labels)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory(dir=sys.argv[1] if len(sys.argv) == 2 else sys.exit(__doc__)) as scratch:
        main(Path(scratch))
