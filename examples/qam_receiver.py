"""Decide 16-QAM symbols that interfere with their neighbours: python examples/qam_receiver.py DATA.csv

The file has the columns `i`, `q` and `symbol`, in time order. Symbol 4u + v was sent as (2u - 3) + (2v - 3)j.
"""

import sys

import numpy as np
from measurements import read_columns

import sepcore

WINDOW = 21


def main(path):
    i, q, symbol = read_columns(path, "i", "q", "symbol")
    if len(symbol) < 10 * WINDOW:
        sys.exit(f"{path}: {len(symbol)} rows are too few; this needs {10 * WINDOW}")
    # Each row is a window of samples around one symbol. It is a view: sepcore reads it where it lies.
    X = np.lib.stride_tricks.sliding_window_view(np.column_stack([i, q]).ravel(), 2 * WINDOW)[::2]
    y = symbol[WINDOW // 2 : -(WINDOW // 2)].astype(int)
    half = len(y) // 2

    # The least-squares equaliser: two directions along which the symbols lie near -3, -1, 1 and 3.
    sent = np.column_stack([2 * (y // 4) - 3, 2 * (y % 4) - 3])
    directions = np.linalg.lstsq(X[:half], sent[:half], rcond=None)[0].T
    boundaries = [-np.inf, -2, 0, 2, np.inf]
    receiver = sepcore.Partition(directions, [boundaries] * 2, np.arange(16).reshape(4, 4), margin=0.1)
    net = sepcore.build_network(receiver, epsilon=0.01)

    X, y = X[half:], y[half:]
    decided, supported = receiver.predict(X), receiver.contains(X)
    worst = np.abs(net(X) - np.eye(16)[decided])[supported].max(initial=0)
    print(f"4 x 4 partition: {(decided != y).sum()} errors in the {len(y):,} symbols of the second half")
    print(f"4-layer network, {net.n_parameters} parameters: {supported.sum():,} rows are in the support")
    print(f"worst error on them: {worst:.2g}, against epsilon = {net.epsilon}")


if __name__ == "__main__":
    main(sys.argv[1] if len(sys.argv) == 2 else sys.exit(__doc__))
