"""Reads the examples' data with no extra installed. The command line reads many more kinds of table."""

import csv
import math
import sys
from pathlib import Path

import numpy as np


def read_columns(path, *names):
    """The named columns of a CSV or TSV file whose first line is its header."""
    try:
        content = Path(path).read_bytes()
        encoding = "utf-16" if content[:2] in (b"\xff\xfe", b"\xfe\xff") else "utf-8-sig"
        lines = content.decode(encoding, errors="replace").splitlines() or [""]
        reader = csv.reader(lines, delimiter=max(",;\t", key=lines[0].count))
        header = [name.strip().lower() for name in next(reader)]
        if any(header.count(name) != 1 for name in names):
            raise ValueError(f"the first line must name the columns {', '.join(names)}, once each")
        rows = [_numbers(row, header, names, reader.line_num) for row in reader if "".join(row).strip()]
        if not rows:
            raise ValueError("there are no rows")
    except (OSError, ValueError, csv.Error) as error:
        sys.exit(f"{path}: {error}")
    return np.array(rows).T


def _numbers(row, header, names, line):
    try:
        numbers = [float(row[header.index(name)]) for name in names]
        if all(map(math.isfinite, numbers)) and not "".join(row[len(header) :]).strip():
            return numbers
    except (ValueError, IndexError):
        pass
    raise ValueError(f"line {line} is {row}; expected one finite number each for {', '.join(names)}")
