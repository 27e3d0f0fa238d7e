"""Read the levels of multi-level memory cells: python examples/memory_cells.py DATA.csv

The file has the columns `readout` and `level`, and the levels' readouts do not overlap.
"""

import sys

import numpy as np
from measurements import read_columns

import sepcore


def main(path):
    readout, level = read_columns(path, "readout", "level")
    levels = np.array(sorted(np.unique(level), key=lambda value: readout[level == value].mean()))
    tops = np.array([readout[level == value].max() for value in levels[:-1]])
    bottoms = np.array([readout[level == value].min() for value in levels[1:]])
    if len(levels) < 2 or (bottoms <= tops).any():
        sys.exit(f"{path}: the levels have no gaps to cut in; `sepcore fit` finds the best cuts anyway")

    cuts = (tops + bottoms) / 2
    margin = 0.45 * (bottoms - tops).min()
    cells = sepcore.Partition([1.0], [-np.inf, *cuts, np.inf], levels, margin)
    net = sepcore.build_network(cells)

    print(f"{len(level):,} cells, {len(levels)} levels, cuts at {cuts.tolist()}, margin {margin:g}")
    print(f"predict: {(cells.predict(readout) != level).sum()} errors")
    print(f"2-layer network, {net.n_parameters} parameters: {(net.predict(readout) != level).sum()} errors")


if __name__ == "__main__":
    main(sys.argv[1] if len(sys.argv) == 2 else sys.exit(__doc__))
