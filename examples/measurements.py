"""Reads the examples' data with NumPy alone. The command line reads every other kind of table."""

import sys

import numpy as np


def read_columns(path, *names):
    """The named columns of a comma-separated UTF-8 file that has a header and holds only numbers."""
    try:
        with open(path, encoding="utf-8-sig") as file:
            header = [name.strip(' "\n').lower() for name in file.readline().split(",")]
            if not set(names) <= set(header):
                raise ValueError(f"the first line must name the columns {', '.join(names)}, between commas")
            table = np.loadtxt(file, delimiter=",", quotechar='"', ndmin=2)
        if table.shape[1] != len(header) or not np.isfinite(table).all():
            raise ValueError(f"every row must hold {len(header)} finite numbers")
    except (OSError, ValueError) as error:
        sys.exit(f"{path}: {error}")
    return [table[:, header.index(name)] for name in names]
