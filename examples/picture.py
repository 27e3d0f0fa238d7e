"""Fit a grid to noisy data and draw it, as in the README: python examples/picture.py FILE.png"""

import sys

import numpy as np

import sepcore


def main(path):
    X, y, _ = sepcore.make_separable(4000, shape=(5, 4), n_features=8, n_classes=5, margin=0.15, seed=4)
    X += np.random.default_rng(0).normal(0, 0.03, X.shape)
    ax = sepcore.plot.cells(sepcore.fit(X, y).partition, X, y)
    ax.figure.set_size_inches(8.5, 5)
    ax.figure.savefig(path, dpi=90)


if __name__ == "__main__":
    main(sys.argv[1] if len(sys.argv) == 2 else sys.exit(__doc__))
