"""The shapes at which sweeps found us slowest beside the loop."""

from race.decide import equaliser, even, grid
from race.network import network

GROUPS = {
    "worst": {
        "2 cells, 3 features": (network, 3, (2,), 2, "bits"),
        # At ε = 0.5 the sigmoids are gentle, and a row needs all of them.
        "2 cells, gentle": (network, 1, (2,), 2, "bits", "tight", 0.5),
        "12 cells, gentle": (network, 2, (12,), 3, "one-hot", "tight", 0.5),
        "2x2x2 cells, 1 output": (network, 3, (2, 2, 2), 2, "bits"),
        # The loop still computes in float32.
        "4 cells, float64": (network, 2, (4,), 4, "one-hot", "paper", 0.01, "f8"),
        "2x2 cells, float64": (network, 2, (2, 2), 2, "one-hot", "paper", 0.01, "f8"),
        "9x9x9 grid, i1 d=4": (grid, "i1", 4, 3, 9),
        "4x4x4 grid, f8 d=16": (grid, "f8", 16, 3, 4),
        "1 cut, f4 d=1, int64 labels": (grid, "f4", 1, 1, 2, "C", "i8"),
        "4x4x4 grid, f4 d=6, Fortran order": (grid, "f4", 6, 3, 4, "F"),
        "32x32 counts": (even, 32, True),
        "3 taps": (equaliser, 3),
    }
}
