"""Count the photons in each pulse of a detector, with no labels: python examples/photon_numbers.py DATA.csv

The file has the column `pc1`: each pulse's height, area or first principal component. Levels count upwards,
so the lowest peak is taken for no photon.
"""

import sys

from measurements import read_columns

import sepcore


def main(path):
    (heights,) = read_columns(path, "pc1")
    levels = sepcore.find_levels(heights)
    counts, cuts = levels.count(heights), levels.boundaries[0]
    if len(counts) == 1:
        sys.exit(f"{path}: the pulses form one lump, with no valley between photon numbers")
    print(f"{len(counts)} levels in {len(heights):,} pulses")
    print("photons   from        pulses")
    for photons, count in enumerate(counts):
        # Peaks merge as the numbers grow, so the last level holds all that cannot be told apart.
        name = f"{photons}+" if photons == len(counts) - 1 else photons
        print(f"{name:>7}   {cuts[photons]:<10.4g}{count:>8,}")


if __name__ == "__main__":
    main(sys.argv[1] if len(sys.argv) == 2 else sys.exit(__doc__))
