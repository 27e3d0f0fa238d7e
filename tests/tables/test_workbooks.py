"""Workbooks give the result of a clean CSV file."""

import datetime
import os
import sys
import zipfile
from pathlib import Path

import numpy as np
import openpyxl
import pytest

import sepcore
from sepcore._tables.workbook import sheet

ROWS = [["x", "y"], [1.5, 2], [3, 4.25], [1500.5, 300]]
LABELS = ["A", "B", "C"]
NOTES = [["Read me"], ["Version", 2]]


def save(path="d.xlsx", **sheets):
    book = openpyxl.Workbook()
    book.remove(book.active)
    for name, rows in sheets.items():
        page = book.create_sheet(name)
        for row in rows:
            page.append(row)
    book.save(path)
    return path


def save_ods(rows_xml):
    spaces = " ".join(
        f'xmlns:{name}="urn:oasis:names:tc:opendocument:xmlns:{name}:1.0"'
        for name in ("office", "table", "text")
    )
    table = f'<office:spreadsheet><table:table table:name="a">{rows_xml}</table:table></office:spreadsheet>'
    with zipfile.ZipFile("d.ods", "w") as archive:
        archive.writestr("mimetype", "application/vnd.oasis.opendocument.spreadsheet")
        archive.writestr("META-INF/manifest.xml", "<manifest/>")
        content = (
            f"<office:document-content {spaces}><office:body>{table}</office:body></office:document-content>"
        )
        archive.writestr("content.xml", content)
    return "d.ods"


def ods_row(cells):
    def cell(value):
        kind = '"string"' if isinstance(value, str) else f'"float" office:value="{value}"'
        return f"<table:table-cell office:value-type={kind}><text:p>{value}</text:p></table:table-cell>"

    return f"<table:table-row>{''.join(map(cell, cells))}</table:table-row>"


@pytest.mark.parametrize(
    "rows",
    [
        ROWS,
        ROWS[1:],
        [["Plate 7"], [], ROWS[0], ["mV", "mV"], ROWS[1], [], *ROWS[2:], [], ["Total", 306.25]],
        [[], *([None, None, *row] for row in ROWS)],
        [[*map(str, row)] for row in ROWS],
        [ROWS[0], ["1,5", 2.001], [3.125, "4,25"], ["1.500,5", 300]],
        [ROWS[0], [1.234, 2], [3, 4], [987, 987]],
        [*ROWS[:3], [*ROWS[3], None, "check this"]],
    ],
    ids=["clean", "no header", "title", "offset", "text", "decimal commas", "stored points", "a remark"],
)
def test_a_sheet_gives_the_clean_result(run, model, rows):
    assert run("predict", "m.json", save(a=rows)).labels == LABELS


def test_ods_and_any_name(run, model):
    os.rename(save_ods("".join(map(ods_row, ROWS))), "d.dat")
    assert run("predict", "m.json", "d.dat").labels == LABELS


def test_stored_numbers_and_text_are_unchanged(run):
    x = np.random.default_rng(0).normal(size=50) * 10.0 ** np.arange(-25, 25)
    x = np.array([float(f"{value:.15g}") for value in x])
    edges = np.unique(np.concatenate([x, np.nextafter(x, np.inf)]))
    cells = np.arange(len(edges) + 1)
    model = sepcore.Partition([1.0], [-np.inf, *edges, np.inf], cells, 1e-60, feature_names=["x"])
    sepcore.save(model, "m.json")
    notes = ["007", " a ", "@x", datetime.date(2024, 1, 5), 12.0, True, 0.1] + [None] * 43
    rows = run("predict", "m.json", save(a=[["x", "n"], *zip(x, notes, strict=True)]), "--keep", "n").rows[1:]
    assert [int(label) for label, _ in rows] == model.predict(x).tolist()
    assert [note for _, note in rows[:8]] == ["007", " a ", "'@x", "2024-01-05", "12", "True", "0.1", ""]


def test_a_bad_cell_is_named_by_its_row(run, model):
    save(a=[[], ["Plate\n7"], *ROWS, ["about 3", 4]], b=[])
    run("predict", "m.json", "d.xlsx").fails_with("d.xlsx, sheet 'a', row 7, column 'x'", "'about 3'")
    save(a=[*ROWS[:2], ["#DIV/0!", 2], [], *ROWS[2:]])
    assert run("predict", "m.json", "d.xlsx", "--skip-missing").labels == ["A", "", "", "B", "C"]


def test_a_row_of_errors_is_not_passed_over_as_empty(run, model):
    save(a=[*ROWS[:2], [], ["#DIV/0!", "#REF!"], *ROWS[2:]])
    run("predict", "m.json", "d.xlsx").fails_with("row 4, column 'x'", "missing")


def test_the_sheet_is_the_one_with_data_or_is_asked_for(run, model):
    outcome = run("predict", "m.json", save(notes=NOTES, plate=ROWS, spare=[]))
    assert outcome.labels == LABELS and "passed over 'notes', 'spare'" in outcome.err
    save(notes=NOTES, monday=ROWS, Tuesday=ROWS[:2])
    run("predict", "m.json", "d.xlsx").fails_with("'monday', 'Tuesday'", "--sheet")
    assert run("predict", "m.json", "d.xlsx", "--sheet", "tuesday").labels == ["A"]
    run("predict", "m.json", "d.xlsx", "--sheet", "friday").fails_with("'friday'", "'notes', 'monday'")


def test_fit_reads_a_workbook(run):
    rows = [["v", "kind"], *([10 * (i % 2) + i / 100, i % 2] for i in range(30))]
    Path("d.csv").write_text("".join(f"{v},{kind}\n" for v, kind in rows))
    for name in ("d.csv", save(a=rows)):
        assert run("fit", name, "--label", "kind", "-o", f"{name}.json").status == 0
    assert Path("d.csv.json").read_text() == Path("d.xlsx.json").read_text()


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux enforces the cap on memory")
@pytest.mark.parametrize("far", ["XFD1048576", "CA1000000"])
def test_two_far_cells_are_refused_under_the_cap(run, model, far):
    book = openpyxl.Workbook()
    book.active["A1"] = book.active[far] = 1
    book.save("d.xlsx")
    run("predict", "m.json", "d.xlsx").fails_with("d.xlsx", "stray cells")


@pytest.mark.parametrize("limit", ["MAX_CELLS", "MAX_UNPACKED_BYTES"])
def test_limits(run, model, monkeypatch, limit):
    monkeypatch.setattr(sheet, limit, 7)
    run("predict", "m.json", save(a=ROWS)).fails_with("d.xlsx", "past the limit")


def test_what_is_no_sound_workbook(run, model):
    run("predict", "m.json", save(a=[])).fails_with("d.xlsx", "empty")
    Path("d.xlsx").write_bytes(Path(save(a=ROWS)).read_bytes()[:-500])
    run("predict", "m.json", "d.xlsx").fails_with("d.xlsx", "no sound")
    np.savez("d.npz", x=[1])
    run("predict", "m.json", "d.npz").fails_with("d.npz", "ZIP archive")


def test_a_missing_extra_is_one_line(run, model, monkeypatch):
    monkeypatch.setitem(sys.modules, "python_calamine", None)
    outcome = run("predict", "m.json", save(a=ROWS))
    outcome.fails_with("pip install", "[workbooks]")
    assert outcome.err.count("\n") == 1
