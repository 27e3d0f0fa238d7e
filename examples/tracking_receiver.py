"""Lock on to 64-QAM with pilots, then track it blind: python examples/tracking_receiver.py DATA.csv

The file has the samples `i` and `q`, and the levels that were sent, `tx_i` and `tx_q`, from 0 to 7. The
example adds a channel whose phase, gain and offset are unknown and drift.
"""

import sys

import numpy as np
from measurements import read_columns

import sepcore

PILOTS, CHUNK = 300, 1000
POINTS = (np.arange(8)[:, None] + 1j * np.arange(8)).ravel()


def main(path):
    i, q, tx_i, tx_q = read_columns(path, "i", "q", "tx_i", "tx_q")
    sent, time = (8 * tx_i + tx_q).astype(int), np.linspace(0, 1, len(i))
    received = (i + 1j * q) * (0.5 + 0.1 * time) * np.exp(1j * (2 + 0.3 * time)) + 0.4 * time
    locked = tracking = sepcore.refit(sepcore.Mixture(POINTS, 1.0), received[:PILOTS], sent[:PILOTS])

    print("symbols from   errors: fixed   tracking")
    for start in range(PILOTS, len(received), CHUNK):
        chunk, truth = received[start : start + CHUNK], sent[start : start + CHUNK]
        tracking = sepcore.refit(tracking, chunk)
        errors = [np.sum(receiver.predict(chunk) != truth) for receiver in (locked, tracking)]
        print(f"{start:12,}   {errors[0]:13}   {errors[1]:8}")


if __name__ == "__main__":
    main(sys.argv[1] if len(sys.argv) == 2 else sys.exit(__doc__))
