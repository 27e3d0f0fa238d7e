"""Files that change or are damaged, values that would not survive, and text that outgrows its file."""

import decimal
import os
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from sepcore._tables.opening import open_table
from sepcore._tables.table import Hints


@pytest.fixture
def after_a_block(monkeypatch):
    """Sets what happens to the input once `predict` has labelled a block."""

    def arrange(action):
        from sepcore._jobs import predictions

        actions, stack = [action], predictions.stack
        monkeypatch.setattr(
            predictions, "stack", lambda *given: (actions and actions.pop()(), stack(*given))[1]
        )

    return arrange


@pytest.mark.usefixtures("small_pieces")
@pytest.mark.parametrize("name", ["d.csv", "d.csv.gz", "d.parquet", "d.npy", "fortran.npy"])
@pytest.mark.parametrize("share", [0, 0.9])
def test_an_input_that_shrinks(run, model, after_a_block, name, share):
    X = np.random.default_rng(0).random((140_000 if "csv" not in name else 6000, 2))
    frame = pd.DataFrame(X, columns=["x", "y"])
    if name.endswith(".npy"):
        np.save(name, np.asfortranarray(X) if "fortran" in name else X)
    elif name.endswith(".parquet"):
        frame.to_parquet(name, row_group_size=20_000)
    else:
        frame.to_csv(name, index=False)
    Path("out.csv").write_text("old")
    after_a_block(lambda: os.truncate(name, int(share * os.path.getsize(name))))
    run("predict", "m.json", name, "-o", "out.csv").fails_with(f"{name}: the file shrank")
    assert Path("out.csv").read_text() == "old"


@pytest.mark.usefixtures("small_pieces")
def test_a_log_may_grow(predict, after_a_block):
    def append():
        with open("data.csv", "a") as file:
            file.write("3,4\n")

    after_a_block(append)
    assert predict("x,y\n" + "1,2\n" * 20_000).labels == ["A"] * 20_000 + ["B"]


@pytest.mark.skipif(os.name == "nt", reason="Windows resolves .. without looking at the folders")
def test_a_path_through_nowhere_is_an_error(predict):
    predict("x,y\n1,2\n", "-o", "nowhere/../data.csv").fails_with("nowhere/../data.csv: No such file")
    assert Path("data.csv").read_text() == "x,y\n1,2\n"


def test_a_page_that_fails_its_checksum(run, model):
    options = {"compression": "none", "use_dictionary": False, "write_statistics": False}
    pq.write_table(pa.table({"x": [1.5], "y": [2.0]}), "d.parquet", write_page_checksum=True, **options)
    content = Path("d.parquet").read_bytes()
    Path("d.parquet").write_bytes(content.replace(np.float64(1.5).tobytes(), np.float64(99).tobytes()))
    run("predict", "m.json", "d.parquet").fails_with("d.parquet", "checksum")


@pytest.mark.parametrize("text", ["0.1", "9007199254740993"])
def test_a_decimal_that_would_be_rounded(run, model, text):
    pq.write_table(pa.table({"x": [decimal.Decimal("1.5"), decimal.Decimal(text)], "y": [2, 2]}), "d.parquet")
    run("predict", "m.json", "d.parquet").fails_with("row 2, column 'x'", text)


def test_what_cannot_be_kept_unchanged_is_refused(run, model):
    def keep(column, **options):
        pq.write_table(pa.table({"x": [1], "y": [2], "t": column}), "d.parquet", **options)
        return run("predict", "m.json", "d.parquet", "--keep", "t")

    int96 = {"use_deprecated_int96_timestamps": True}
    keep(np.array(["9999-12-31"], "M8[us]"), **int96).fails_with("column 't'", "INT96")
    assert keep(np.array(["2024-01-05T00:00:00.000000001"], "M8[ns]"), **int96).rows[1][1].endswith("001")
    keep(np.array([90], "m8[s]")).fails_with("duration")
    pd.DataFrame({"x": [1], "y": [2], "t": [pd.Period("2024-01")]}).to_parquet("d.parquet")
    run("predict", "m.json", "d.parquet", "--keep", "t").fails_with("column 't'", "pandas.period")
    third = np.longdouble(1) / 3
    np.save("d.npy", np.array([(1, 2, third, b"\xff")], "f8,f8,g,S1"))
    line = ["predict", "m.json", "d.npy", "--features", "f0,f1", "--keep"]
    assert np.longdouble(run(*line, "f2").rows[1][1]) == third
    run(*line, "f3").fails_with("row 1, column 'f3'", "UTF-8")


def test_hive_keys_are_decoded_and_may_be_null(run, model):
    for folder in ("site%20name=a%2Fb", "site%20name=__HIVE_DEFAULT_PARTITION__"):
        Path("d", folder).mkdir(parents=True)
        pq.write_table(pa.table({"x": [1], "y": [2]}), f"d/{folder}/part.parquet")
    assert run("predict", "m.json", "d", "--keep", "site name", "-o", "out.parquet").status == 0
    assert pq.read_table("out.parquet")["site name"].to_pylist() == [None, "a/b"]


@pytest.mark.parametrize("form", ["dictionary", "list", "delta", "npy"])
def test_blocks_of_long_text_are_sized_in_bytes(tmp_path, form):
    path, texts = str(tmp_path / "d"), pa.array(["a" * 10_000] * 4000)
    if form == "npy":
        with open(path, "wb") as file:
            np.save(file, np.full(4000, b"a" * 10_000))
    else:
        column = pa.ListArray.from_arrays(np.arange(4001), texts) if form == "list" else texts
        options = {"use_dictionary": False, "column_encoding": "DELTA_BYTE_ARRAY"} if form == "delta" else {}
        pq.write_table(pa.table({"t": column}), path, **options)
    with open_table(path, Hints()) as table:
        sizes = [(block.size, block.cells[0].nbytes) for block in table.blocks([], [0])]
    assert sum(rows for rows, _ in sizes) == 4000 and max(size for _, size in sizes) < 20e6


@pytest.mark.parametrize("end", ["\n", "\r\n", "\r"])
@pytest.mark.parametrize("form", ["plain", "notes", "gaps", "ragged", "parquet"])
def test_a_very_wide_table_reads_like_any_other(run, monkeypatch, form, end):
    monkeypatch.setattr("sepcore._tables.text.delimited._WIDE_COLUMNS", 2)
    monkeypatch.setattr("sepcore._tables.parquet_batches._ALL_READERS_BYTES", 40_000)
    monkeypatch.setattr("sepcore._tables.typed._BLOCK_ROWS", 4)
    monkeypatch.setattr("sepcore._tables.typed._FEWEST_ROWS", 4)
    frame = pd.DataFrame(np.random.default_rng(0).normal(size=(9, 5)), columns=[*"abcde"])
    frame.insert(0, "note", ["", f"a,{end}b", '"c"'] * 3 if form in ("notes", "parquet") else "n")
    frame.loc[[2] if form == "gaps" else [], "e"] = np.nan
    frame.to_csv("d", index=False, lineterminator=end)
    if form == "parquet":
        frame.to_parquet("d")
    if form == "ragged":  # As many cells in all as regular rows would have.
        Path("d").write_bytes(Path("d").read_bytes() + f"n,1,2,3,4{end}5,n,1,2,3,4,5{end}".encode())
    with open_table("d", Hints(header=True)) as table:
        if form == "ragged":
            with pytest.raises(ValueError, match="line 11: 5 fields"):
                list(table.blocks([5, 1], [0]))
            return
        blocks = list(table.blocks([5, 1, 2, 3, 4], [0]))
    values = np.vstack([np.column_stack([column.values for column in block.numbers]) for block in blocks])
    np.testing.assert_array_equal(values, frame[[*"eabcd"]])
    assert [cell for block in blocks for cell in block.cells[0].to_pylist()] == frame.note.tolist()


def test_text_that_is_left_out_is_not_read(run, monkeypatch):
    from sepcore._tables.parquet import ParquetTable

    frame = pd.DataFrame({"note": "long", "v": ["0.5", "9.5"] * 10, "kind": [0, 1] * 10})
    frame.to_parquet("d.parquet")
    read, blocks = [], ParquetTable.blocks
    monkeypatch.setattr(ParquetTable, "blocks", lambda *given: read.append(given[1]) or blocks(*given))
    assert "'note'" in run("fit", "d.parquet", "--label", "kind", "-o", "m.json").err
    assert read == [[1]]
