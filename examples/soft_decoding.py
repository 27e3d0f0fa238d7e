"""Decode a Hamming code from hard and from soft decisions: python examples/soft_decoding.py

The (7, 4) code is sent over Gray 16-QAM with Gaussian noise. Both decoders choose the codeword that agrees
best with what was received. The soft one also knows how sure each bit is.
"""

import itertools

import numpy as np

import sepcore

N_WORDS = 100_000
MESSAGES = np.array(list(itertools.product([0, 1], repeat=4)))
CODEWORDS = np.hstack([MESSAGES, MESSAGES @ [[1, 1, 0], [1, 0, 1], [0, 1, 1], [1, 1, 1]] % 2])
# Symbol i carries the bits MESSAGES[i]: two choose the real part, and two the imaginary part.
GRAY_LEVELS = np.array([-3, -1, 3, 1])
POINTS = (GRAY_LEVELS[:, None] + 1j * GRAY_LEVELS).ravel()


def decode(ratios):
    """The likeliest message for each row of log-likelihood ratios, where positive means 0."""
    return MESSAGES[(ratios @ (1 - 2 * CODEWORDS.T)).argmax(axis=1)]


def error_rates(snr_db, rng):
    messages = rng.integers(16, size=N_WORDS)
    # Read by columns, so that the bits of one word travel in different symbols.
    symbols = CODEWORDS[messages].T.reshape(-1, 4) @ [8, 4, 2, 1]
    noise_power = np.mean(np.abs(POINTS) ** 2) / 10 ** (snr_db / 10)
    received = POINTS[symbols] + rng.normal(0, np.sqrt(noise_power / 2), (len(symbols), 2)) @ [1, 1j]

    channel = sepcore.Mixture(POINTS, noise_power / 2)
    hard = MESSAGES[channel.predict(received)].reshape(7, -1).T
    soft = channel.llr(received, bits=MESSAGES).reshape(7, -1).T
    return [np.mean(bits != MESSAGES[messages]) for bits in (hard[:, :4], decode(1 - 2 * hard), decode(soft))]


def main():
    rng = np.random.default_rng(0)
    print("SNR, dB   bit errors:  undecoded      hard      soft")
    for snr_db in (11, 12, 13, 14):
        print(f"{snr_db:7}{'':14}" + "".join(f"{rate:11.1e}" for rate in error_rates(snr_db, rng)))


if __name__ == "__main__":
    main()
