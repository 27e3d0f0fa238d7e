"""Grids of many shapes and each type against their loops. A cliff shows as a jump in a curve."""

import numpy as np

from race.decide import SPREAD, grid

# Each curve varies one size of this grid.
CENTRE = {"d": 6, "p": 2, "k": 4}
SIZES = {
    "d": ("features", range(1, 17)),
    "p": ("projections", range(1, 6)),
    "k": ("intervals on an axis", [2, 3, 4, 6, 8, 9, 12, 16, 17, 24, 33]),
}


def sweep(options):
    from matplotlib.figure import Figure

    figure = Figure(figsize=(13, 7), layout="constrained")
    panels = figure.subplots(2, len(SIZES), sharex="col", sharey="row")
    for (size, (meaning, values)), column in zip(SIZES.items(), panels.T, strict=True):
        for dtype, order in [*((dtype, "C") for dtype in SPREAD), ("f4", "F")]:
            ratios = []
            for value in values:
                shape = CENTRE | {size: value}
                shape["p"] = min(shape["p"], shape["d"])
                ratios.append(grid(np.random.default_rng(options.seed), dtype, **shape, order=order)[-2:])
            for panel, name, curve in zip(column, ("memory", "block"), np.transpose(ratios), strict=True):
                print(
                    f"{dtype} {order}, {name:6} by {size}:", *(f"{ratio:.2f}" for ratio in curve), flush=True
                )
                panel.plot(values, curve, marker=".", label=f"{np.dtype(dtype)}, {order} order")
                panel.axhline(1, color="gray", linewidth=0.5)
        column[1].set_xlabel(meaning)
    for panel, where in zip(panels[:, 0], ("from main memory", "on a warm block"), strict=True):
        panel.set(ylabel=f"our time over the loop's, {where}", ylim=(0, None))
    panels[0, 0].legend()
    figure.savefig(options.plot)
    print(f"wrote {options.plot}")
