"""Delimited text as people save it: the clean file's result, or a message with the place and the cause."""

import gzip
from pathlib import Path

import numpy as np
import pytest

import sepcore

CLEAN = "x,y\n1.5,2\n3,4.25\n1500.5,300\n"
LABELS = ["A", "B", "C"]

SAME = {
    "clean": CLEAN,
    "semicolons": CLEAN.replace(",", ";"),
    "tabs": CLEAN.replace(",", "\t"),
    "bars": CLEAN.replace(",", "|"),
    "decimal commas": "x;y\n1,5;2\n3;4,25\n1500,5;300\n",
    "quoted decimal commas": 'x,y\n"1,5",2\n3,"4,25"\n"1500,5",300\n',
    "thousands commas": 'x,y\n1.5,2\n3,4.25\n"1,500.5",300\n',
    "thousands commas, settled by another cell": 'x,y\n1.5,2\n3,4.25\n"1,500",300\n',
    "thousands points": "x;y\n1,5;2\n3;4,25\n1.500;300\n",
    "thousands spaces": "x;y\n1,5;2\n3;4,25\n1\xa0500,5;300\n",
    "thousands apostrophes": "x;y\n1.5;2\n3;4.25\n1'500.5;300\n",
    "signs and exponents": "x,y\n−15,+2\n3E0,425e-2\n1.5005e3,300.\n",
    "utf-8 mark": CLEAN.encode("utf-8-sig"),
    "utf-16": CLEAN.encode("utf-16"),
    "utf-16 big-endian": ("\ufeff" + CLEAN).encode("utf-16-be"),
    "utf-16 without a mark": CLEAN.encode("utf-16-le"),
    "utf-32": CLEAN.encode("utf-32"),
    "windows-1252": ("Größe à 20 °C\n" + CLEAN).encode("cp1252"),
    "gzip": gzip.compress(CLEAN.encode()),
    "gzip in two members": gzip.compress(CLEAN[:9].encode()) + gzip.compress(CLEAN[9:].encode()),
    "windows line ends": CLEAN.replace("\n", "\r\n"),
    "old mac line ends": CLEAN.replace("\n", "\r"),
    "mixed line ends": "x,y\r\n1.5,2\n3,4.25\r1500.5,300",
    "cells padded with zeros": CLEAN.replace(",", "\0\0\0,"),
    "end-of-file mark": CLEAN + "\x1a",
    "sep line": "sep=;\n" + CLEAN.replace(",", ";"),
    "title": "Run 7; bench 2, cold\n\n" + CLEAN,
    "padded title": "Report,\n,\n" + CLEAN,
    "settings above": "rate,1000\ngain,2\n" + CLEAN,
    "comments": "# made on 2024-01-05\n# columns, in volts\n" + CLEAN,
    "commented header": "# " + CLEAN,
    "code fence": f"```csv\n{CLEAN}```\n",
    "long preamble": "".join(f"setting {i}: on\n" for i in range(300)) + CLEAN,
    "blank rows": "\nx,y\n\n1.5,2\n   \n3,4.25\n,\n1500.5,300\n,\n,\n\n",
    "trailing separators": CLEAN.replace("\n", ",\n"),
    "trailing separators on some rows": "x,y\n1.5,2,\n3,4.25\n1500.5,300,,,\n",
    "trailing separator on the header": CLEAN.replace("x,y", "x,y,"),
    "spaces": 'x , y \n 1.5, 2\n3 , "4.25" \n1500.5,\t300\n',
    "header case": CLEAN.replace("x,y", " X ,Y"),
    "other columns": 'note,y,x,n\n"a, b",2,1.5,1\n"two\nlines",4.25,3,2\n5" pipe,300,1500.5,3\n',
    "all quoted": '"x","y"\n"1.5","2"\n"3","4.25"\n"1500.5","300"\n',
    "row numbers": ",x,y\n0,1.5,2\n1,3,4.25\n2,1500.5,300\n",
    "spaces as delimiter": CLEAN.replace(",", " "),
    "aligned": "     x     y\n   1.5     2  \n     3  4.25\n1500.5   300\n",
    "aligned, no header": "   1.5     2\r\n     3  4.25\r\n  \r\n1500.5   300",
    "aligned, with a title and quotes": 'Run 7, cold\n"n"  "y" "x"\n"a  b" 2  1.5\nc 4.25 3\n"" 300 1500.5\n',
    "aligned, with a stray quote": 'n  y x\n5" 2  1.5 \n  "c d"  4.25 3\nd 300 1500.5\n',
    "aligned, decimal commas": "1,5 2,0\n3,0 4,25\n1500,5 300,0\n",
    "savetxt": "# y x\n2.0e+00 1.5e+00\n4.25e+00 3.0e+00\n3.0e+02 1.5005e+03\n",
    "savetxt, commas in the header": "# run 7\n# y, x\n2 1.5\n4.25 3\n300 1500.5\n",
    "savetxt, commas in the rows": "# y x\n2,1.5\n4.25,3\n300,1500.5\n",
    "spaces in a text column": "1.5,2,room 1 2\n3,4.25,room 3 4\n1500.5,300,room 5 6\n",
    "what could be decimal commas and spaces": "x,y,my note\n1.5,2,5 mm\n3,4.25,5 mm\n1500.5,300,6 mm\n",
    "no header, a separator too many": "1.5,2,a\n3,4.25,,\n1500.5,300,,\n",
    "last column left off": CLEAN.replace("x,y", "x,y,Comment"),
    "two columns left off": CLEAN.replace("x,y", "x,y,a,b").replace(",", "\t"),
    "one comment": "x,y,Comment\n1.5,2,start\n3,4.25\n1500.5,300\n",
    "units": CLEAN.replace("x,y", "x,y\n(mm),1/s\n"),
    "two lines of units": CLEAN.replace("x,y", "x,y\n,mV\nAvg,Max"),
    "units and settings": "x,y,Start,Step,\nSequence,Volt,-6e-3,1e-5\n1.5,2,\n3,4.25,\n1500.5,300,\n",
    "utf-32 without a mark": CLEAN.encode("utf-32-be"),
    "utf-16 without a mark, under a title": ("温度測定の結果一覧表\n" + CLEAN).encode("utf-16-le"),
    "no header": CLEAN[4:],
    "no header, decimal commas": "1,5;2\n3;4,25\n1500,5;300\n",
    "no header, a late thousands comma": "1;2\n3;4\n1,500.5;1,000,000\n",
    "no header, a title": "Readings\n" + CLEAN[4:],
    "R's write.table": '"x" "y"\n"1" 1.5 2\n"2" 3 4.25\n"3" 1500.5 300\n',
    "R's write.table, with commas": "x,y\n7,1.5,2\n2,3,4.25\n9,1500.5,300\n",
    "R's write.table, with names": "x\ty\na\t1.5\t2\nb\t3\t4.25\nc\t1500.5\t300\n",
    "a closing remark": CLEAN + "Samples 3, dropped 0\n",
    "a closing remark, between spaces": CLEAN.replace(",", " ") + "Samples 3, dropped 0\n",
    "a word of closing": CLEAN + "Acquisition complete\n",
    "a closing comment": CLEAN + "\n# end\n\n",
    "a closing sentence": CLEAN + "-----\nLogged by the bench meter",
    "a count of rows": CLEAN + "(3 rows)\n",
    "totals under numbers": CLEAN + "Total,306.25\n",
    "totals under names": "n,x,y\na,1.5,2\nb,3,4.25\nTotal protein,1500.5,300\n,,\nTOTAL:,9,6\nMean,5,1\n",
    "totals after a stray quote": 'n,x,y\na,1.5,2\n5",3,4.25\nc,1500.5,300\nTotal,1505,306.25\n',
    "a class called average": "n,x,y\naverage,1.5,2\ngood,3,4.25\naverage,1500.5,300\n",
    "zeros after the last line end": CLEAN + "\0" * 5000,
    "units in the cells": "x,y\n1.5 V,2µA\n3 V,4.25µA\n1500.5 V,300µA\n",
    "units in the cells, decimal commas": "x;y\n1,5 €;2 %\n3 €;4,25 %\n1.500,5 €;300 %\n",
    "dashes for units": "n,x,y\n,-,-\na,1.5,2\nb,3,4.25\nc,1500.5,300\n",
    "utf-16 without a mark, mostly Cyrillic": (
        "x,y,заметка\n" + CLEAN[4:].replace("\n", ",оченьдлинноепримечаниеоператора\n")
    ).encode("utf-16-le"),
    "utf-16 without a mark, mostly Chinese": (
        "x,y,备注\n" + CLEAN[4:].replace("\n", ",这是很长的操作员备注内容用于测试编码识别\n")
    ).encode("utf-16-be"),
    "no header, a text column": "a,1.5,2\nb,3,4.25\nc,1500.5,300\n",
}

REFUSED = {
    "empty": ("", "data.csv: the file is empty"),
    "only blanks": ("\n \n,,\n", "empty"),
    "missing value": ("x,y\n1,2\n3,\n", "line 3, column 'y'", "--skip-missing"),
    "NA": ("x,y\n1,2\n\n\nNA,4\n", "line 5, column 'x'", "--skip-missing"),
    "NaN": ("x,y\n1.5,2\nnan,4\n", "line 3, column 'x'", "--skip-missing"),
    "missing first row, no header": ("NA,NA\n1,2\n", "line 1, column 'column1'"),
    "infinity": ("x,y\n1,2\n3,-inf\n", "line 3, column 'y'", "infinite"),
    "overflow": ("x,y\n1,2\n3,1e999\n", "line 3, column 'y'", "too large"),
    "text": ("x,y\n1,2\nabout 3,4\n", "line 3, column 'x'", "'about 3' is not a number"),
    "hexadecimal": ("x,y\n1,2\n0x10,4\n", "line 3", "'0x10'"),
    "superscript": ("x,y\n1,2\n10²,4\n", "line 3", "'10²'"),
    "spreadsheet error, no header": ("#DIV/0!,2\n3,4\n", "line 1", "#DIV/0!"),
    "line after a cell of two lines": ('x,y,n\n1,2,"a\nb"\n3,?!,c\n', "line 4, column 'y'"),
    "failed numbers under the header": ("x,y\n-1.#J,#DIV/0!\n1,2\n", "line 2", "'-1.#J'"),
    "a gap under the header": ("x,y\nNA,V\n1,2\n", "line 2", "--skip-missing"),
    "a gap in aligned columns": ("x  n  y  m\n1     2  3\n4     5  6\n", "--delimiter space"),
    "raw samples": (np.random.default_rng(0).normal(size=999).astype("f4").tobytes(), "binary", ".npy"),
    "raw counts": (np.random.default_rng(0).normal(0, 30, 998).astype("i2").tobytes(), "binary"),
    "raw bytes": (np.random.default_rng(0).normal(127, 8, 998).astype("u1").tobytes(), "binary"),
    "raw offset counts": (np.random.default_rng(0).normal(2048, 9, 998).astype("u2").tobytes(), "binary"),
    "matlab": (b"MATLAB 5.0 MAT-file" + bytes(200), "binary", ".mat", "CSV"),
    "cut short by a crash": ("x,y\n1,2\n201,80" + "\0" * 4000, "line 3", "cut short"),
    "failed readings on the last line": ("x,y\n1,2\n3,4\nOVLD,OVLD\n", "line 4", "'OVLD'"),
    "an error on the last line": ("x,y\n1,2\n3,4\nsensor error\n", "line 4"),
    "a name like a remark": ("n,x,y\na,1,2\nb,3,4\nEnd cap,NA,\n", "line 4", "missing"),
    "a message of failure": ("x,y\n1,2\n3,4\nERROR: no answer from the meter\n", "line 4"),
    "cut short, then a line end": ("x,y\r\n1,2\r\n201,80\0\0\0\r\n\r\n", "line 3", "cut short"),
    "an unknown unit": ("x,y\nfurlong,fortnight\n1,2\n", "line 2", "brackets"),
    "a cut last line": ("x,y\n1,2\n3,4\n5\n", "line 4"),
    "a remark among the rows": ("x,y\n1,2\n# pause\n3,4\n", "line 3"),
    "failed readings under the header": ("x,y\nOVLD,OVLD\n1,2\n", "line 2", "'OVLD'"),
    "a failed reading beside a unit": ("x,y\nV,ERR\n1,2\n", "line 2"),
    "dashes under the header": ("x,y\n---,---\n1,2\n", "line 2"),
    "two units in a column": ("x,y\n1 V,2\n2 V,2\n900 mV,2\n", "line 4", "'900 mV'", "in 'V'"),
    "a cell without the unit": ("x,y\n" + "1 V,2\n" * 30 + "900,2\n", "line 32", "'900'", "in 'V'"),
    "fractions or columns": ("1,02\n2,57\n", "line 1", "--decimal", "--delimiter"),
    "1.234 among small whole numbers": ("x\ty\n987\t2\n1.234\t3\n", "line 3", "--decimal"),
    "second header": ("x,y\n1,2\nx,y\n3,4\n", "line 3", "'x' is not a number"),
    "rows above the header": ("1,2\n3,4\nx,y\n5,6\n", "line 3"),
    "short row": ("x,y,n\n1,2,a\n3,4\n", "line 3", "2 fields where line 1 has 3"),
    "wider rows": ("x,y\n" + "1,2\n" * 100 + "1,2,3\n" * 200, "line 102", "3 fields"),
    "wider rows, no header": ("1,2\n" * 100 + "1,2,3\n" * 200, "line 101", "3 fields"),
    "decimal commas between commas": ("x,y\n1,5,2,5\n", "line 2", "decimal"),
    "missing column": ("x,z\n1,2\n", "no column 'y'", "'x', 'z'"),
    "other names": ("a,b\n1,2\n", "no column 'x', 'y'"),
    "repeated column": ("x,y,x\n1,2,3\n", "columns 1 and 3"),
    "too wide, no header": ("1,2,3\n", "no header", "2 features", "--features"),
    "1,234": ("x;y\n1;2\n1,234;5\n", "line 3, column 'x'", "1.234 or 1234", "--decimal"),
    "1.234 between semicolons": ("x;y\n1.234;5\n", "line 2", "--decimal"),
    "both decimal marks": ("x;y\n1,5;2,5\n3.5;4\n", "line 3, column 'x'", "--decimal"),
    "bad grouping": ('x,y\n1.5,2.5\n"12,34",4\n', "line 3", "--decimal"),
    "either delimiter": ("1,5;a\n2,5;b\n", "--delimiter"),
    "numbered header": ("0,1\n1.5,2.5\n", "--header"),
    "unclosed quote": ('x,y,n\n1,2,a\n3,4,"b\n5,6,c\n', "line 3, column 3", "quote"),
    "quote that swallows a row": ('x,y,n\n1,2,"a\n3,4,b\n5,6,"c\n', "line 2, column 3", "quote"),
    "japanese code page": ("x,y,n\n1,2,a\n3,4,データ\n".encode("shift-jis"), "line 3", "--encoding"),
    "cut utf-16": (CLEAN.encode("utf-16")[:-1], "utf-16", "--encoding"),
    "cut gzip": (gzip.compress(CLEAN.encode())[:-9], "gzip"),
    "workbook": (b"PK\x03\x04" + bytes(50), ".xlsx"),
    "zeros": (bytes(5000), "not a text file"),
    "long line": (b"x,y\n1,2\n" + b"1" * (20 << 20), "line 3", "16 MiB"),
    "long quoted cell": (b'x,y\n1,2\n"' + (b"1" * 1023 + b"\n") * (20 << 10), "line 3", "16 MiB"),
    "many quoted columns": ("x,y\n" + "1,2\n" * 2000 + '"",' * 200_000, "line 2,002", "100,000"),
    "many columns": ("1," * 100_001 + "1\n", "line 1", "100,000"),
}


@pytest.mark.parametrize("form", SAME)
def test_a_saved_form_gives_the_clean_result(predict, form):
    assert predict(SAME[form]).rows == [["label"], ["A"], ["B"], ["C"]]


@pytest.mark.parametrize("form", REFUSED)
def test_a_bad_file_gets_one_line_with_place_and_cause(predict, form):
    content, *phrases = REFUSED[form]
    outcome = predict(content)
    outcome.fails_with("data.csv", *phrases)
    assert outcome.err.count("\n") == 1


@pytest.mark.parametrize(
    ("content", "options", "labels"),
    [
        ("x;y\n2,234;0\n", ["--decimal", ","], ["A"]),
        ("x;y\n2,234;0\n", ["--decimal", "."], ["C"]),
        ("x;y\n2.234;0\n", ["--decimal", ","], ["C"]),
        ("x y\n1 2\n", ["--delimiter", "space"], ["A"]),
        ("x  y\n 1   2\n", ["--delimiter", "space"], ["A"]),
        ("x n y\n1  2\n", ["--delimiter", "space"], ["A"]),
        ("n x y\na 1 2\nb 1 2\n 3 4\n", ["--delimiter", "space"], ["A", "A", "B"]),
        ("x:y\n1:2\n", ["--delimiter", ":"], ["A"]),
        ("x,y,n\n3,4,Привет\n".encode("cp1251"), ["--encoding", "cp1251"], ["B"]),
        ("0,1\n1.5,20\n", ["--header", "no"], ["A", "B"]),
        ("0,1\n1.5,20\n", ["--header", "yes", "--features", "0,1"], ["B"]),
        ('1,2\n"open\n3,4\n', ["--skip-lines", "2"], ["B"]),
        ("a,b,c\n0,9,3\n", ["--features", "b,a"], ["A"]),
    ],
)
def test_a_flag_settles_it(predict, content, options, labels):
    assert predict(content, *options).labels == labels


@pytest.mark.parametrize(
    ("content", "phrase"),
    [
        ("x\ty\n1.234\t2\n", "--decimal"),
        ("x,y\n,\n1,2\n", "line 2: rows of nothing but separators"),
        ("x,y,n\n1,2,é\n".encode("cp1252"), "Windows-1252"),
        ("x,y,n\n1,2,Привет\n".encode("cp1251"), "--encoding names another"),
        ("x,y,é\n".encode() + b"1,2,\xe9\n", "--encoding names another"),
    ],
)
def test_an_assumption_is_stated(predict, content, phrase):
    outcome = predict(content)
    assert outcome.labels == ["A"]
    assert phrase in outcome.err


@pytest.mark.parametrize("content", ["3 4\n", "# y x\n4 3\n"])
def test_one_row_of_aligned_columns(predict, content):
    assert predict(content).labels == ["B"]


def test_a_header_alone_gives_a_header_alone(predict):
    assert predict("x,y\n").out == "label\n"


def test_missing_values_get_empty_labels_and_are_counted(predict):
    outcome = predict("x,y\n1,2\nNA,2\n3,\n3,4\n", "--skip-missing")
    assert outcome.labels == ["A", "", "", "B"]
    assert "2 rows" in outcome.err
    predict("x,y\nNA,2\nten,2\n", "--skip-missing").fails_with("line 3", "'ten'")


def test_an_empty_row_keeps_its_place_where_gaps_are_allowed(predict):
    content = "x,y\n1,2\n,\n\n3,4\n,\n,\n"
    assert predict(content, "--skip-missing").labels == ["A", "", "B"]
    assert predict(content).labels == ["A", "B"]


def test_with_no_header_a_sparse_first_line_is_a_row(predict):
    content = "2024-01-01,,\n,,\n2024-01-02,1,2\n2024-01-03,3,4\n"
    assert predict(content, "--header", "no", "--skip-missing").labels == ["", "", "A", "B"]
    predict("Readings\n1,2\n3,4\n", "--header", "no").fails_with("line 1: 1 field")


@pytest.mark.parametrize("stray", ["", '5,6,5" pipe\n'])
def test_quotes_keep_a_cell_unchanged(predict, stray):
    outcome = predict('x,y,n\n1,2,"  a "\n1,2, b \n1,2," "\n1,2,"c\n"\n' + stray, "--keep", "n")
    assert [row[1] for row in outcome.rows[1:5]] == ["  a ", "b", " ", "c\n"]
    assert 'A,"  a "\n' in outcome.out


def test_a_header_under_a_title_is_no_line_of_units(run):
    Path("d.csv").write_text("Readings\nv,kind\n" + "1,0\n9,1\n" * 5)
    assert run("fit", "d.csv", "--label", "kind", "-o", "m.json").status == 0
    assert run("predict", "m.json", "d.csv").labels == ["0", "1"] * 5


def test_savetxt_with_its_defaults(run):
    levels = np.repeat(np.arange(12), 3)
    np.savetxt("d.txt", np.column_stack([levels + [0, 0.1, 0.2] * 12, levels]), header="i label")
    assert run("fit", "d.txt", "--label", "label", "-o", "m.json").status == 0
    assert run("predict", "m.json", "d.txt").labels == [*map(str, levels)]


class TestOneColumn:
    @pytest.fixture
    def model(self, run):
        sepcore.save(sepcore.Partition([1.0], [0, 1.25, 2, 3], ["A", "B", "C"], 0.1), "m.json")

    def test_a_fraction_after_a_million_integers(self, predict):
        lines = predict("x\n" + "1\n" * 1_000_000 + "1.5\n").out.split()
        assert (len(lines), lines[-2:]) == (1_000_002, ["A", "B"])

    def test_decimal_commas_under_a_header(self, predict):
        assert predict("x\n1,1\n1,5\n2\n").labels == LABELS

    def test_commas_with_no_header_need_a_flag(self, predict):
        predict("1,1\n1,5\n").fails_with("--decimal")
        assert predict("1,1\n1,5\n", "--decimal", ",").labels == ["A", "B"]

    def test_a_late_comma_is_no_decimal_mark(self, predict):
        predict("x\n" + "1\n" * 100 + "1,5\n" * 200).fails_with("line 102", "--decimal")

    @pytest.mark.parametrize("content", ["1 120\n2 900\n", "1 120.5\n", "a b\n1 120\n"])
    def test_a_space_may_group_digits_or_separate_columns(self, predict, content):
        predict(content).fails_with("ambiguous", "--delimiter")
        assert set(predict(content, "--delimiter", ",").labels) == {"C"}

    @pytest.mark.parametrize("content", ["x\n1 120\n2 900\n", "1 120\n950\n", "1\xa0120\n2\xa0900\n"])
    def test_the_file_may_show_that_it_groups_digits(self, predict, content):
        assert predict(content).labels == ["C", "C"]

    @pytest.mark.parametrize("first", ["-1.#J", "# note", "Readings", "```"])
    def test_with_no_header_no_line_is_passed_over(self, predict, first):
        content = f"{first}\n" * 5 + "1\n" * 95
        predict(content, "--header", "no").fails_with("line 1,", first)
        outcome = predict(f"{first}\n1\n")
        if first == "-1.#J":
            outcome.fails_with("line 1,", first)
        else:
            assert outcome.labels == ["A"] and "line 1:" in outcome.err

    def test_an_empty_line_above_the_last_row_is_a_missing_value(self, predict):
        assert predict('x\n1\n""\n\n2\n\n\n', "--skip-missing").labels == ["A", "", "", "C"]
        assert predict("x\n\n1\n\n2\n", "--skip-missing").labels == ["", "A", "", "C"]
        assert predict("x\n1\n\n2\n").labels == ["A", "C"]

    @pytest.mark.parametrize(
        ("content", "phrase"),
        [
            ("x\nOVLD\n5\n1500\n", "line 2, column 'x'"),
            ("x\nover range\n5\n1500\n", "line 2, column 'x'"),
            ("OVLD\n5\n1500\n", "line 1,"),
            ("x\n5\n1500\nabout 3\n", "line 4,"),
            ("0\n1500.5\n20.5\n", "--header"),
            (",0\n0,1500.5\n1,20.5\n", "--header"),
            ("x\n987\n1.234\n", "--decimal"),
            ("x\n1,5\n2,7\n3,9\n", "--decimal"),
        ],
    )
    def test_what_would_shift_or_scale_the_labels_is_refused(self, predict, content, phrase):
        predict(content).fails_with(phrase)

    @pytest.mark.parametrize("title", ["Readings", "Run 7, cold", "Bench A; second try", "Pulse heights\n"])
    def test_a_title_is_reported(self, predict, title):
        outcome = predict(f"{title}\nheight\n1\n1.5\n2.5\n", "--keep", "height")
        assert outcome.labels == predict(f"{title}\nheight\n1\n1.5\n2.5\n").labels == LABELS
        assert "above the header" in outcome.err

    @pytest.mark.parametrize(
        "content", ["v\n1 V\n1.5 V\n2.5 V\n", "1 V\n1.5 V\n2.5 V\n", '"v"\n"7" 1\n"2" 1.5\n"4" 2.5\n']
    )
    def test_a_unit_or_a_row_name_is_no_second_column(self, predict, content):
        assert predict(content).labels == LABELS

    def test_a_text_column_beside_it_is_passed_over(self, predict):
        assert predict("name,v\na,1\nb,1.5\n").labels == ["A", "B"]

    def test_a_kept_column_is_no_feature(self, predict):
        assert predict("id,v\n7,1\n", "--keep", "id").rows == [["label", "id"], ["A", "7"]]
        predict("id,v\n7,1\n").fails_with("--features")


@pytest.mark.usefixtures("small_pieces")
class TestManyChunks:
    @pytest.mark.parametrize("end", ["\n", "\r\n", "\r"])
    @pytest.mark.parametrize("encoding", ["utf-8", "utf-16", "cp1252"])
    def test_no_row_or_line_is_lost_at_a_cut(self, predict, model, end, encoding):
        rng = np.random.default_rng(0)
        X = rng.uniform(0, 8, (2500, 2))
        spellings = {"plain": "plain", "é": "é", f'"a{end}b"': f"a{end}b", '5"': '5"', '"a""b"': 'a"b'}
        notes = ["plain"] * 1800 + rng.choice(list(spellings), 700, p=[0.5, 0.2, 0.2, 0.02, 0.08]).tolist()
        text = end.join(["x,y,n", *(f"{x},{y},{note}" for (x, y), note in zip(X, notes, strict=True)), ""])
        rows = predict(text.encode(encoding), "--keep", "n").rows[1:]
        assert rows == [[label, spellings[note]] for label, note in zip(model.predict(X), notes, strict=True)]
        predict(f"{text}1,oops,n".encode(encoding)).fails_with(f"line {text.count(end) + 1:,}, column 'y'")

    @pytest.mark.parametrize("encoding", ["utf-8", "cp1252", "utf-16-le", "utf-16-be"])
    def test_text_beyond_ascii_may_first_show_late(self, predict, encoding):
        text = "x,y,n\n" + "1,2,plain\n" * 20_000 + "3,4,Größe\n"
        assert predict(text.encode(encoding), "--keep", "n").rows[-1] == ["B", "Größe"]

    @pytest.mark.parametrize("shift", range(4))
    @pytest.mark.parametrize("encoding", ["utf-8", "utf-16"])
    def test_a_piece_may_end_inside_a_character(self, predict, encoding, shift):
        note = "温度😀" * 20
        text = "x,y,n\n" + " " * shift + f"1,2,{note}\n" * 500
        assert predict(text.encode(encoding), "--keep", "n").rows[1:] == [["A", note]] * 500

    def test_only_the_last_lines_are_a_footer(self, predict):
        start = "n,x,y\n" + "a,1,2\n" * 12_000
        outcome = predict(start + "\n" * 3000 + "Total,1,2\n" + ",,\n" * 3000)
        assert len(outcome.labels) == 12_000 and "line 15002: below the table" in outcome.err
        assert len(predict(start + "Total,1,2\n" + "\n" * 3000 + "b,1,2\n").labels) == 12_002

    def test_a_late_unit_is_an_error(self, predict):
        predict("x,y\n" + "1,2\n" * 20_000 + "1 mV,2\n" * 2000).fails_with("line 20,002", "'1 mV'")

    def test_a_late_change_of_encoding_is_an_error(self, predict):
        start = "x,y,n\n" + "1,2,é\n" * 20_000
        predict(start.encode() + b"3,4,\xe9\n").fails_with("line 20,002", "--encoding")

    def test_the_decimal_mark_may_first_show_late(self, predict):
        start = "x;y\n" + "1;2\n" * 20_000
        assert predict(start + "9,5;0,5\n").labels[-2:] == ["A", "B"]
        predict(start + "1.000;2\n").fails_with("line 20,002", "--decimal")

    def test_a_late_change_of_decimal_mark_is_an_error(self, predict):
        predict("x;y\n" + "1,5;2\n" * 20_000 + "1.5;2\n").fails_with("line 20,002", "--decimal")


@pytest.mark.parametrize("text", ["x,y\n1,2\n100,3\nERR,1\n", "x (V),y (V)\n1,2\n100,3\n"])
def test_no_decimal_comma_is_suggested_where_two_columns_are_wanted(predict, text):
    outcome = predict(text)
    assert outcome.status == 1
    assert "--decimal" not in outcome.err


def test_a_decimal_comma_is_suggested_where_it_would_give_the_wanted_column(run, predict):
    sepcore.save(sepcore.Partition([1.0], [0, 2, 4], ["A", "B"], 0.1, feature_names=["U, V"]), "m.json")
    predict("U, V\n1,5\n2,25\n").fails_with("--decimal ,")
    assert predict("U, V\n1,5\n2,25\n", "--decimal", ",").labels == ["A", "B"]
