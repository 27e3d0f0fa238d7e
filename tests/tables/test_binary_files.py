"""Parquet and .npy as input."""

import decimal
import gzip
import os
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import sepcore

X = np.array([[1.0, 2], [3, 4], [1500, 300]])
LABELS = ["A", "B", "C"]


def write(path, row_group_size=None, **columns):
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    pq.write_table(pa.table(columns), path, row_group_size=row_group_size)


@pytest.mark.parametrize(
    "x",
    [
        pa.array([1, 3, 1500], pa.int16()),
        pa.array([1, 3, 1500], pa.uint64()),
        pa.array([1, 3, 1500], pa.float32()),
        pa.array([decimal.Decimal("1.50"), 3, 1500], pa.decimal128(8, 2)),
        pa.array([" 1", "3.0", "1.5e3"]),
        pa.array(["1", "3", "1500"]).dictionary_encode(),
    ],
    ids=lambda x: str(x.type),
)
def test_parquet_columns_of_any_numeric_type(run, model, x):
    write("d.parquet", 2, other=[[1], [], None], Y=X[:, 1], x=x)
    assert run("predict", "m.json", "d.parquet").labels == LABELS


@pytest.mark.parametrize(
    ("x", "cause"),
    [
        ([1, 3, None], "--skip-missing"),
        ([1.0, 3.0, None], "--skip-missing"),
        ([1.0, 3.0, np.nan], "--skip-missing"),
        ([1, 3, 2**53 + 1], "cannot hold 9007199254740993 exactly"),
        (["1", "3", "1,500"], "'1,500' is not a number"),
    ],
)
def test_a_bad_parquet_cell_is_named(run, model, x, cause):
    write("d.parquet", 2, x=x, y=X[:, 1])
    run("predict", "m.json", "d.parquet").fails_with("d.parquet, row 3, column 'x'", cause)


def test_a_folder_is_read_in_natural_order_with_its_keys(run, model):
    write("d/day=a%20b/part.2.parquet", x=[1], y=[2])
    write("d/day=a%20b/part.10.parquet", y=[4.0], x=[3.0])
    write("d/day=c/empty.parquet", x=np.empty(0), y=np.empty(0))
    write("d/day=c/no-extension", x=[1500], y=[300])
    write("d/_temporary/part.0.parquet", x=[0], y=[0])
    Path("d/_SUCCESS").touch()
    Path("d/README.txt").write_text("notes")
    assert run("predict", "m.json", "d", "--keep", "day").rows[1:] == [["A", "a b"], ["B", "a b"], ["C", "c"]]
    run("predict", "m.json", "d", "-o", "d/out.parquet").fails_with("input folder")
    write("d/day=c/short.parquet", x=[1])
    run("predict", "m.json", "d").fails_with("short.parquet", "no column 'y'")


@pytest.mark.skipif(os.name == "nt", reason="symbolic links need a privilege")
def test_every_file_of_a_folder_is_read_or_named(run, model):
    for number, name in enumerate(["part-0.parquet", "part-1.parquet.gz", "part-2.gz", "_part-3.parquet"]):
        write(f"d/{name}", x=[number], y=[0])
        if name.endswith(".gz"):
            Path("d", name).write_bytes(gzip.compress(Path("d", name).read_bytes()))
    write("d/_temporary/part-4.parquet", x=[4], y=[0])
    Path("d/loop").symlink_to(".")
    for name in ("_SUCCESS", ".part-0.parquet.crc", "part-5.csv"):
        Path("d", name).write_text("x,y")
    outcome = run("predict", "m.json", "d", "--keep", "x")
    assert [row[1] for row in outcome.rows[1:]] == ["0", "1", "2"]
    assert outcome.err.endswith(
        "4 names passed over: '_part-3.parquet', '_temporary/', 'loop/', 'part-5.csv'\n"
    )


@pytest.mark.parametrize("given", [".", "t", "t/data", "t/data/day=1"])
@pytest.mark.parametrize(
    ("log", "kind"),
    [("_delta_log/0.json", "Delta"), (".hoodie/x", "Hudi"), ("metadata/v1.metadata.json", "Iceberg")],
)
def test_a_table_with_a_log_is_refused(run, model, given, log, kind):
    write("t/data/day=1/part.parquet", x=[1], y=[2])
    Path("t", log).parent.mkdir()
    Path("t", log).touch()
    run("predict", "m.json", given).fails_with(kind)


@pytest.mark.parametrize(
    ("first", "second", "kept"),
    [
        (pa.array([0.5], pa.float32()), [1700000001.25], [0.5, 1700000001.25]),
        (pa.nulls(1), ["a"], [None, "a"]),
        (pa.array([1], pa.int8()), [2**40], [1, 2**40]),
        ([1], [0.5], [1.0, 0.5]),
        ([2**53 + 1], [0.5], ["9007199254740993", "0.5"]),
        ([-1], pa.array([2**63], pa.uint64()), ["-1", "9223372036854775808"]),
        ([7], ["007"], ["7", "007"]),
        ([decimal.Decimal("1.5")], [decimal.Decimal("10.25")], [1.5, 10.25]),
    ],
)
def test_parts_of_different_types_keep_their_values(run, model, first, second, kept):
    write("d/0.parquet", x=[1], y=[2], t=first)
    write("d/1.parquet", x=[3.0], y=[4], t=second)
    assert run("predict", "m.json", "d", "--keep", "t", "-o", "out.parquet").status == 0
    assert pq.read_table("out.parquet").to_pydict() == {"label": ["A", "B"], "t": kept}


@pytest.mark.skipif(int(pa.__version__.split(".")[0]) < 21, reason="PyArrow cannot write views")
def test_labels_may_be_string_views(run):
    write("d.parquet", v=[0, 9] * 5, kind=pa.array(["a", "b"] * 5, pa.string_view()))
    assert run("fit", "d.parquet", "--label", "kind", "-o", "m.json").status == 0
    assert run("predict", "m.json", "d.parquet", "--keep", "kind").rows[1:3] == [["a", "a"], ["b", "b"]]


def test_npy_records_of_any_make(run, model):
    fields = [("day", "M8[D]"), ("z", "c8"), ("iq", "i2", 2), ("at", [("x", "f4")]), ("x", "f8"), ("y", "f8")]
    records = np.zeros(3, fields + [(f"channel number {i}", "u1") for i in range(501)])
    records["x"], records["y"], records["z"], records["iq"] = *X.T, X @ [1, 1j], X
    np.save("d.npy", records)
    assert run("predict", "m.json", "d.npy", "--keep", "day,at.x").rows[1] == ["A", "1970-01-01", "0"]
    for features in ("x,y", "z.real,z.imag", "z_real,z_imag", "iq[0],iq[1]"):
        assert run("predict", "m.json", "d.npy", "--features", features).labels == LABELS


def test_columns_that_cannot_be_told_apart_or_written(run):
    sepcore.save(sepcore.Partition([1.0, 1.0], [0, 1], ["A"], 0.1), "m.json")
    pq.write_table(pa.table([[1], [2]], names=["a", "a"]), "d.parquet")
    run("predict", "m.json", "d.parquet").fails_with("both called 'a'")
    write("d.parquet", a=[1], b=[2], raw=[b"\xff"])
    run("predict", "m.json", "d.parquet", "--keep", "raw").fails_with("binary", "write Parquet")


def test_a_folder_without_parquet(run, model):
    Path("d").mkdir()
    run("predict", "m.json", "d").fails_with("no Parquet files")


@pytest.mark.parametrize(
    "array",
    [
        X,
        X.astype(">f4"),
        X.astype(np.int32),
        X.astype(np.longdouble),
        np.asfortranarray(X),
        X[:, 0] + 1j * X[:, 1],
        (X[:, :1] + 1j * X[:, 1:]).astype(np.complex64),
        np.rec.fromarrays([["a", "b", "c"], X[:, 1], X[:, 0]], names="note,y,x"),
    ],
    ids=lambda array: f"{array.dtype}{array.shape}",
)
def test_npy_layouts(run, model, array):
    np.save("d.npy", array)
    assert run("predict", "m.json", "d.npy").labels == LABELS


@pytest.mark.parametrize(
    ("array", "cause"),
    [
        (np.zeros((2, 2, 2)), "(2, 2, 2)"),
        (np.zeros(()), "()"),
        (np.zeros((4, 3)), "takes 2 features"),
        (np.array([[1, {}]], dtype=object), "pickled"),
        (np.zeros((1, 2), "M8[s]"), "datetime64"),
        (np.array([[1, 2], [3, np.nan]]), "row 2, column 'column2'"),
    ],
)
def test_npy_that_does_not_fit(run, model, array, cause):
    np.save("d.npy", array)
    run("predict", "m.json", "d.npy").fails_with("d.npy", cause)


@pytest.mark.parametrize("name", ["d.npy", "d.parquet"])
def test_many_blocks_none_and_damage(run, name):
    rows, labels, partition = sepcore.make_separable(300_000, shape=5, seed=0)
    sepcore.save(partition, "m.json")
    for count in (0, len(rows)):
        np.save("d.npy", rows[:count])
        write("d.parquet", 200_000, a=rows[:count, 0], b=rows[:count, 1])
        assert run("predict", "m.json", name, "-o", "out.npy").status == 0
        np.testing.assert_array_equal(np.load("out.npy"), labels[:count])
    content = Path(name).read_bytes()
    Path("d.gz").write_bytes(gzip.compress(content, 0))
    assert run("predict", "m.json", "d.gz").labels == [*map(str, labels)]
    for length in (0, 20, len(content) // 2):
        Path(name).write_bytes(content[:length])
        run("predict", "m.json", name).fails_with(name)
