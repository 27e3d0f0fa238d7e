"""The speed and memory of `sepcore predict`, against PyArrow streaming the same file in and a result out.

    python bench/files.py [--rows N] [--repeats N] [--no-large] [--folder DIR]

Every figure is for a whole process, start-up included. The exit status is 1 if a target is missed.
"""

import argparse
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

TIME_RATIO, START_RATIO, PEAK_MB, GROWTH = 1.5, 1.5, 500, 1.1
# The number of cells as a share of --rows, the width, and the end of each row.
UNUSUAL = ((1, 500, ""), (1, 20_000, ""), (1, 100_000, ""), (0.2, 2, ',5" pipe'))
SEPCORE = [sys.executable, "-m", "sepcore"]

# The data is made in a child too: a process's peak memory starts from that of its parent.
MAKE = """
import sys, numpy as np, pyarrow as pa, pyarrow.csv, pyarrow.parquet, sepcore
path, rows, width = sys.argv[1], int(sys.argv[2]), int(sys.argv[3])
X, _, partition = sepcore.make_separable(1_000_000, shape=20, n_features=width, seed=0)
sepcore.save(partition, "model.json")
X = X.round(6)
if path.endswith(".npy"):
    array = np.lib.format.open_memmap(path, "w+", X.dtype, (rows, width))
    for start in range(0, rows, len(X)):
        array[start : start + len(X)] = X[: rows - start]
else:
    table = pa.table({f"x{j}": X[:, j] for j in range(width)})
    Writer = pyarrow.csv.CSVWriter if path.endswith(".csv") else pyarrow.parquet.ParquetWriter
    with Writer(path, table.schema) as writer:
        for start in range(0, rows, len(X)):
            writer.write_table(table[: rows - start])
"""

# The result is ready-made and wraps a NumPy buffer, so PyArrow neither computes it nor imports pandas.
STREAM = """
import sys, numpy as np, pyarrow as pa
source, target = sys.argv[1:]
values = np.random.default_rng(0).integers(20, size=1 << 19)
labels = pa.Array.from_buffers(pa.int64(), len(values), [None, pa.py_buffer(values)])
result = pa.record_batch([labels], names=["label"])
if source.endswith(".csv"):
    import pyarrow.csv
    batches, Writer = pyarrow.csv.open_csv(source), pyarrow.csv.CSVWriter
else:
    import pyarrow.parquet
    batches, Writer = pyarrow.parquet.ParquetFile(source).iter_batches(), pyarrow.parquet.ParquetWriter
with Writer(target, result.schema) as writer:
    for batch in batches:
        writer.write_batch(result[: batch.num_rows])
"""

# Any shape, with a note at the end of each row. A stray quote in that rules out Arrow's parser.
MAKE_UNUSUAL = """
import sys, numpy as np, sepcore
rows, width, note = int(sys.argv[1]), int(sys.argv[2]), sys.argv[3]
sepcore.save(sepcore.Partition(np.ones(width), [-np.inf, 0, np.inf], [0, 1], 0.1), "model.json")
lines = np.random.default_rng(0).normal(size=(50, width)).round(3).tolist()
with open("data.csv", "w") as file:
    file.write("".join(",".join(map(str, line)) + note + "\\n" for line in lines) * (rows // 50))
"""

# Files that are small on disk and large in memory, or the reverse: the model, the data and the options.
MAKE_AWKWARD = """
import numpy as np, pyarrow as pa, pyarrow.parquet as pq, sepcore
rng = np.random.default_rng(0)
for name, width, classes in (("one", 1, 2), ("wide", 400, 2), ("400", 1, 400), ("40000", 1, 40_000)):
    sepcore.save(sepcore.Partition(np.ones(width), range(classes + 1), range(classes), 0.1), f"{name}.json")
    np.save(f"{name}.npy", rng.uniform(0, classes, 4_000_000 // classes))
notes = pa.DictionaryArray.from_arrays(np.arange(150_000) % 7, [letter * 10_000 for letter in "abcdefg"])
table = pa.table({"x": rng.normal(size=len(notes)), "note": notes})
pq.write_table(table, "text.parquet", store_schema=False)
column = pa.array(rng.normal(size=140_000))
pq.write_table(pa.table({f"x{j}": column for j in range(400)}), "wide.parquet")
"""
AWKWARD = {
    "10 kB of kept text a row": "one.json text.parquet --keep note -o out.parquet",
    "400 columns in one row group": "wide.json wide.parquet -o out.parquet",
    "4 million outputs of 400 classes": "400.json 400.npy --outputs -o out.csv",
    "4 million outputs of 40,000 classes": "40000.json 40000.npy --outputs -o out.csv",
}


def measure(command, folder):
    """Wall seconds and peak resident megabytes of one run."""
    start = time.perf_counter()
    with subprocess.Popen(command, cwd=folder, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE) as process:
        messages = process.stderr.read()
        _, status, usage = os.wait4(process.pid, 0)
        process.returncode = os.waitstatus_to_exitcode(status)
    if process.returncode:
        sys.exit(messages.decode())
    return time.perf_counter() - start, usage.ru_maxrss * (1 if sys.platform == "darwin" else 1024) / 1e6


def compare(ours, theirs, repeats, folder):
    """Our least time, their least time and our peak memory, over alternating runs."""
    runs = [(*measure(ours, folder), measure(theirs, folder)[0]) for _ in range(repeats)]
    times, peaks, their_times = zip(*runs, strict=True)
    return min(times), min(their_times), max(peaks)


def make(name, rows, width, folder):
    """Write the data, and return the command that classifies it."""
    measure([sys.executable, "-c", MAKE, name, str(rows), str(width)], folder)
    os.sync()
    return [*SEPCORE, "predict", "model.json", name, "-o", f"out{Path(name).suffix}"]


def report(line, met):
    print(f"{line}  {'ok' if met else 'MISSED'}", flush=True)
    return met


def run(options, folder):
    """Yield, for each target, whether it is met."""
    # An installed package has its bytecode, as NumPy does here; a checkout may not.
    measure(
        [sys.executable, "-c", "import compileall, sepcore; compileall.compile_dir(*sepcore.__path__)"],
        folder,
    )
    ours, theirs, _ = compare([*SEPCORE, "--help"], [sys.executable, "-c", "import numpy"], 20, folder)
    line = f"--help: {1e3 * ours:.0f} ms, import numpy {1e3 * theirs:.0f} ms, ratio {ours / theirs:.2f}"
    yield report(line, ours <= START_RATIO * theirs)
    for kind in ("csv", "parquet"):
        for width in (2, 8):
            stream = [sys.executable, "-c", STREAM, f"data.{kind}", f"peer.{kind}"]
            predict = make(f"data.{kind}", options.rows, width, folder)
            ours, theirs, peak = compare(predict, stream, options.repeats, folder)
            line = f"{kind}, {options.rows:,} x {width}: {ours:.2f} s, PyArrow {theirs:.2f} s"
            line += f", ratio {ours / theirs:.2f}, peak {peak:.0f} MB"
            yield report(line, ours <= TIME_RATIO * theirs and peak < PEAK_MB)
    for cells, width, note in UNUSUAL:
        rows = max(50, int(cells * options.rows) // width)
        measure([sys.executable, "-c", MAKE_UNUSUAL, str(rows), str(width), note], folder)
        predict = [*SEPCORE, "predict", "model.json", "data.csv", "-o", "out.csv"]
        seconds, peak = min(measure(predict, folder) for _ in range(options.repeats))
        line = f"csv, {rows:,} x {width:,}{note and ', stray quotes'}: {seconds:.2f} s, peak {peak:.0f} MB"
        yield report(line, peak < PEAK_MB)
    measure([sys.executable, "-c", MAKE_AWKWARD], folder)
    for name, arguments in AWKWARD.items():
        seconds, peak = measure([*SEPCORE, "predict", *arguments.split()], folder)
        yield report(f"{name}: {seconds:.2f} s, peak {peak:.0f} MB", peak < PEAK_MB)
    for kind in () if options.no_large else ("csv", "parquet", "npy"):
        small, large = (
            measure(make(f"data.{kind}", rows, 2, folder), folder)[1]
            for rows in (options.rows, 10 * options.rows)
        )
        Path(folder, f"data.{kind}").unlink()
        line = f"{kind}, peak at {options.rows:,} rows {small:.0f} MB, at ten times as many {large:.0f} MB"
        yield report(line, large < min(PEAK_MB, GROWTH * small))


def main():
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("--rows", type=int, default=10_000_000)
    parser.add_argument("--repeats", type=int, default=5)
    parser.add_argument("--no-large", action="store_true", help="skip the runs with ten times the rows")
    parser.add_argument("--folder", help="where to put up to 4 GB of data for a while")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory(dir=options.folder) as folder:
        return 0 if all(list(run(options, folder))) else 1


if __name__ == "__main__":
    sys.exit(main())
