"""Seeded fuzzing of the text reader: a right answer or a clear error, and nothing else."""

import csv
import io
import warnings

import numpy as np
import pytest
from hypothesis import HealthCheck, example, given, settings
from hypothesis import strategies as st

from sepcore._tables.features import match_features
from sepcore._tables.numbers import BLANKS
from sepcore._tables.stream import ByteStream
from sepcore._tables.table import Hints, TableError
from sepcore._tables.text.delimited import DelimitedTable
from sepcore._tables.text.records import is_standard, split_records

FUZZ = settings(
    max_examples=250, derandomize=True, database=None, deadline=None, suppress_health_check=list(HealthCheck)
)
NAMES = ("width", "Höhe", "t 2", "a,b")
TITLES = ["Results", "# note: a, b; c", "Run 12", "", "exported;2024-01-05", "Gain: 3,5"]
NOISE = st.lists(
    st.sampled_from([*'0123,,;;\t""\n\n\r. -ex#\0é', "NA", "sep=", "1,234", "x,y\n"]), max_size=40
)


def read(content, names, width, keep=()):
    """The numbers and kept cells of a file, and whether the reader warned about its decimal mark."""
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        table = DelimitedTable(ByteStream(io.BytesIO(content), "f"), Hints(names=names or (), width=width))
        blocks = list(table.blocks(match_features(table, names, width), table.find(keep)))
    numbers = [row for block in blocks for row in np.column_stack([c.values for c in block.numbers]).tolist()]
    cells = [cell for block in blocks for column in block.cells for cell in column.to_pylist()]
    return numbers, cells, any("--decimal" in str(warning.message) for warning in caught)


@st.composite
def saved_tables(draw):
    """A table, written by the csv module in a random dialect."""
    width, places = draw(st.integers(1, 4)), draw(st.integers(0, 4))
    units = st.lists(st.integers(-(10**8), 10**8) | st.integers(0, 9999), min_size=width, max_size=width)
    values = [[unit / 10**places for unit in row] for row in draw(st.lists(units, min_size=1, max_size=6))]
    decimal, group = draw(st.sampled_from([(".", ""), (",", ""), (".", ","), (",", "."), (",", "\xa0")]))
    marks = str.maketrans({".": decimal, ",": group})
    rows = [[f"{value:,.{places}f}".translate(marks) for value in row] for row in values]
    has_header, notes = draw(st.booleans()), []
    if has_header:
        rows.insert(0, [draw(st.sampled_from([name, name.upper(), f" {name} "])) for name in NAMES[:width]])
        if draw(st.booleans()):
            notes = [draw(st.text('ab,;\t"\n1 é', max_size=6)) for _ in values]
            rows = [[*row, note] for row, note in zip(rows, ["note", *notes], strict=True)]
        order = draw(st.permutations(range(len(rows[0]))))
        rows = [[row[column] for column in order] for row in rows]
    delimiter, end = draw(st.sampled_from(",;\t")), draw(st.sampled_from(["\n", "\r\n", "\r"]))
    quoting, surplus = draw(st.sampled_from([csv.QUOTE_MINIMAL, csv.QUOTE_ALL])), draw(st.integers(0, 1))
    lines = draw(st.lists(st.sampled_from(TITLES), max_size=2)) if has_header else []
    for row in rows:
        line = io.StringIO()
        csv.writer(line, delimiter=delimiter, quoting=quoting).writerow(row + [""] * surplus)
        lines += [line.getvalue()[:-2], *draw(st.sampled_from([[], [], [], [""], [" "]]))]
    # Only quotes keep the blanks around a cell.
    quoted = [quoting == csv.QUOTE_ALL or bool({*note} & {delimiter, '"', "\n"}) for note in notes]
    notes = [note if keeps else note.strip(BLANKS) for note, keeps in zip(notes, quoted, strict=True)]
    content = end.join(lines).encode(draw(st.sampled_from(["utf-8", "utf-8-sig", "utf-16", "cp1252"])))
    # One form cannot be told from an ordinary file: 1.234 for 1234, between commas.
    hidden = (delimiter, group, places) == (",", ".", 0) or (group, places, len(rows[0]) + surplus) == (
        ".",
        0,
        1,
    )
    return content, values, notes, hidden


@FUZZ
@given(saved_tables())
def test_a_table_in_any_dialect_is_read_right_or_a_flag_is_named(table):
    content, values, notes, hidden = table
    width = len(values[0])
    try:
        numbers, cells, warned = read(content, NAMES[:width], width, ["note"] if notes else [])
    except TableError as error:
        assert any(flag in str(error) for flag in ("--decimal", "--delimiter", "--header")), error
        return
    assert len(numbers) == len(values)
    assert cells == notes
    assert numbers == values or warned or hidden


@FUZZ
@given(NOISE.map("".join).map(str.encode) | st.binary(max_size=60), st.sampled_from([None, ("x", "y")]))
def test_noise_is_read_or_refused_in_one_line(content, names):
    try:
        numbers, _, _ = read(content, names, 2)
    except TableError as error:
        assert str(error).startswith(("f:", "f, line"))
        assert "\n" not in str(error)
    else:
        assert len(numbers) <= len(content.splitlines())


@FUZZ
@given(st.lists(st.lists(st.text('a1,"\n\r ', max_size=4), min_size=2, max_size=3), max_size=5))
def test_records_are_those_of_the_csv_module(rows):
    text = io.StringIO()
    csv.writer(text).writerows(rows)
    assert is_standard(text.getvalue().encode(), ",")
    expected = [[cell.strip() for cell in row] for row in rows]
    assert [record.cells for record in split_records(text.getvalue(), ",", "f")] == expected


@FUZZ
@given(st.lists(st.text('0123456789.,eE+- "xinf\t', min_size=1, max_size=5), min_size=1, max_size=3))
@pytest.mark.filterwarnings("ignore:.*passed over")
@example(["+-1", "1e+", "nan(1)", "-nan", "+inf", "1e5.0"])
def test_the_quick_parser_and_the_careful_one_agree(cells):
    def attempt(suffix):
        content = "x;y\n1.5;2\n" + "".join(f"{cell};1\n" for cell in cells) + suffix
        table = DelimitedTable(
            ByteStream(io.BytesIO(content.encode()), "f"), Hints(decimal=".", names=("x",))
        )
        try:
            return [
                (block.numbers[0].values.tobytes(), block.numbers[0].first_text)
                for block in table.blocks([0], [])
            ]
        except TableError as error:
            return str(error)

    # A line of spaces is no row, but Arrow cannot parse a chunk that has one.
    assert attempt("") == attempt("  \n")
