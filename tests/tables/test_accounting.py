"""Every line of a text file is a row, the header, or named on standard error as passed over."""

import re
from pathlib import Path

import numpy as np
import pytest

import sepcore

ABOVE = ["Results", "# gain 3, cold", "", "rate,1000", "-1.#J", "2024-01-01,,", ",,", "```"]
UNDER = ["", "s,V,V", ",,"]
AMONG = ["", "", " ", "\t", ",,", "\x1a"]


def named_lines(err):
    """The lines that the notes name, each of which must also count them rightly."""
    lines = []
    for places, count in re.findall(r"lines? ([-0-9, ]+): .*; ([0-9]+) lines? passed over", err):
        runs = [[*map(int, place.split("-"))] for place in places.split(", ")]
        named = [line for run in runs for line in range(run[0], run[-1] + 1)]
        assert len(named) == int(count)
        lines += named
    return lines


@pytest.mark.usefixtures("small_pieces")
@pytest.mark.parametrize("seed", range(120))
def test_labels_out_and_lines_reported_are_the_lines_in(predict, seed):
    rng = np.random.default_rng(seed)
    has_header, flag = [(True, []), (True, ["--header", "yes"]), (False, []), (False, ["--header", "no"])][
        seed % 4
    ]
    skipped = rng.choice([0, 0, 2])
    lines = ["junk"] * skipped
    if has_header:
        lines += [*rng.choice(ABOVE, rng.integers(4)), "id,x,y", *rng.choice(UNDER, rng.integers(2))]
    elif not flag:
        lines += [*rng.choice(["Results", "# gain", ""], rng.integers(3))]
    body = ["row"] * rng.choice([3, 30, 8000], p=[0.45, 0.45, 0.1]) + [*rng.choice(AMONG, rng.integers(6))]
    lines += [*rng.permutation(body)]
    rows = [number for number, line in enumerate(lines, 1) if line == "row"]
    lines = [f"{number},1.5,2" if line == "row" else line for number, line in enumerate(lines, 1)]
    delimiter, end = rng.choice([",", ";"]), rng.choice(["\n", "\r\n", "\r"])
    text = end.join(lines).replace(",", delimiter) + end * int(not lines[-1] or rng.integers(2))
    columns = ["--keep", "id"] if has_header else ["--keep", "column1", "--features", "column2,column3"]

    outcome = predict(text, *flag, *columns, "--skip-missing", "--skip-lines", skipped)

    assert [int(number) for label, number in outcome.rows[1:] if label] == rows
    passed = named_lines(outcome.err)
    assert len(set(passed)) == len(passed) and not set(passed) & set(rows)
    assert len(outcome.labels) + has_header + len(passed) == len(lines)
    if "no" in flag:
        assert all(number <= skipped or not lines[number - 1].strip(" \t\x1a") for number in passed)


def test_a_line_inside_a_cell_is_not_blank(predict):
    assert named_lines(predict('x,y,n\n1,2,"a\n\nb"\n\n3,4,c\n').err) == [5]


def test_many_lines_are_counted_and_the_first_are_listed(predict):
    err = predict("x,y\n" + "1,2\n\n" * 5000).err
    assert "lines 3, 5, 7, " in err and "41 and later: blank; 5,000 lines passed over" in err


@pytest.mark.parametrize("cell", ["about 0.1", "０．１", "(0.1)", "~0.1", "$3", "V", "m s^-1", "(mV)", "1/s"])
def test_a_damaged_first_reading_is_not_taken_for_units(run, cell):
    sepcore.save(sepcore.Partition([1.0], [0, 1, 2], [0, 1], 0.1, feature_names=["v"]), "m.json")
    Path("d.csv").write_text(f"v\n{cell}\n0.2\n1.3\n", encoding="utf-8")
    outcome, is_unit = run("predict", "m.json", "d.csv"), cell in ("V", "m s^-1", "(mV)", "1/s")
    assert outcome.status == (not is_unit) and "line 2" in outcome.err
    assert ("taken for units" in outcome.err) == is_unit
