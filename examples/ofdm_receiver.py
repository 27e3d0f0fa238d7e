"""OFDM over a fading channel, decoded from int8 soft values: python examples/ofdm_receiver.py PLOT.png

Each frame is one codeword of the 802.11 convolutional code, on Gray 16-QAM. The receiver estimates the
channel and the noise from pilots, and gives each subcarrier its own noise scale. komm supplies the code, its
Viterbi decoder, and the floating-point demapper that ours is compared with. It needs komm and Matplotlib.
"""

import sys

import komm
import numpy as np
from matplotlib.figure import Figure

import sepcore

FFT_SIZE, PREFIX, N_TAPS, N_PILOTS, N_SYMBOLS = 64, 16, 8, 2, 4
# The band's edges and its middle carry nothing.
IS_USED = (np.abs(np.fft.fftfreq(FFT_SIZE, 1 / FFT_SIZE)) - 13.5) ** 2 < 13**2
CONSTELLATION, LABELING = komm.QAMConstellation(16), komm.ReflectedRectangularLabeling((2, 2))
POINTS, BITS = CONSTELLATION.matrix[:, 0], LABELING.matrix
POWER = np.mean(np.abs(POINTS) ** 2)
PILOT = np.sqrt(POWER) * IS_USED * np.random.default_rng(1).choice([-1, 1], FFT_SIZE)
N_CODED = N_SYMBOLS * IS_USED.sum() * BITS.shape[1]
CODE = komm.TerminatedConvolutionalCode(komm.ConvolutionalCode([[0o155, 0o117]]), N_CODED // 2 - 6)
INTERLEAVER = np.random.default_rng(2).permutation(N_CODED)
# A variance of 1/2 on each axis is a complex noise power of 1, so a noise scale is the power itself.
DEMAPPER = sepcore.Mixture(POINTS, 0.5)


def gaussian(rng, power, *shape):
    return rng.normal(0, np.sqrt(power / 2), (*shape, 2)) @ [1, 1j]


def transmit(messages):
    """Samples in time, by frame and OFDM symbol."""
    coded = CODE.encode(messages)[:, INTERLEAVER]
    grid = np.zeros((len(messages), N_PILOTS + N_SYMBOLS, FFT_SIZE), complex)
    grid[:, :N_PILOTS] = PILOT
    grid[:, N_PILOTS:, IS_USED] = POINTS[LABELING.bits_to_indices(coded)].reshape(
        len(messages), N_SYMBOLS, -1
    )
    samples = np.fft.ifft(grid, norm="ortho")
    return np.concatenate([samples[..., -PREFIX:], samples], axis=-1)


def fade(samples, snr_db, rng):
    """Each frame meets its own Rayleigh echoes, which fall off with their delay."""
    profile = np.exp(-np.arange(N_TAPS) / 3)
    taps = gaussian(rng, 1, len(samples), N_TAPS) * np.sqrt(profile / profile.sum())
    echoes = [np.convolve(frame.ravel(), own)[: frame.size] for frame, own in zip(samples, taps, strict=True)]
    return np.reshape(echoes, samples.shape) + gaussian(rng, POWER / 10 ** (snr_db / 10), *samples.shape)


def equalise(samples):
    """The data symbols, and each subcarrier's noise power after dividing by the channel."""
    grid = np.fft.fft(samples[..., PREFIX:], norm="ortho")
    pilots = grid[:, :N_PILOTS, IS_USED] / PILOT[IS_USED]
    # The channel is shorter than the prefix, which smooths its estimate across the subcarriers.
    delays = np.fft.fft(np.eye(FFT_SIZE))[:PREFIX]
    H = np.where(IS_USED, pilots.mean(axis=1) @ np.linalg.pinv(delays[:, IS_USED]) @ delays, 0)[:, None]
    noise_power = POWER * pilots.var(axis=1, ddof=1).mean(axis=1)[:, None, None]
    # A null subcarrier gets NaN or infinity, and an infinite noise scale, for which its symbol is not read.
    with np.errstate(divide="ignore", invalid="ignore"):
        return (grid[:, N_PILOTS:] / H).astype(np.complex64), noise_power / np.abs(H) ** 2


def reference_llr(symbols, noise):
    ratios = np.zeros((*symbols.shape, BITS.shape[1]))
    for frame, carrier in zip(*np.nonzero(np.isfinite(noise[:, 0])), strict=True):
        posteriors = CONSTELLATION.posteriors(symbols[frame, :, carrier], noise[frame, 0, carrier])
        ratios[frame, :, carrier] = LABELING.marginalize(posteriors).reshape(N_SYMBOLS, -1)
    return np.clip(ratios, -1000, 1000)


def error_rates(snr_db, n_frames, rng):
    messages = rng.integers(2, size=(n_frames, CODE.dimension))
    symbols, noise = equalise(fade(transmit(messages), snr_db, rng))
    options = {"method": "max-log", "dtype": "int8", "scale": 4}
    typical = np.where(IS_USED, np.median(noise[..., IS_USED], axis=-1, keepdims=True), np.inf)
    demapped = {
        "sepcore, max-log in int8": DEMAPPER.llr(symbols[..., None], BITS, noise_scale=noise, **options),
        "komm, exact in float64": reference_llr(symbols, noise),
        "one noise for all subcarriers": DEMAPPER.llr(
            symbols[..., None], BITS, noise_scale=typical, **options
        ),
    }
    decoder, rates = komm.ViterbiDecoder(CODE, input_type="soft"), {}
    for name, ratios in demapped.items():
        coded = ratios[:, :, IS_USED].reshape(n_frames, -1)[:, np.argsort(INTERLEAVER)]
        rates[name] = np.mean(decoder.decode(coded.astype(float)) != messages)
    return rates


def main(path, snrs=(6, 9, 12, 15), n_frames=150):
    rng = np.random.default_rng(0)
    rates = [error_rates(snr_db, n_frames, rng) for snr_db in snrs]
    ax = Figure(figsize=(6.5, 4.5), layout="constrained").subplots()
    for name, style in zip(rates[0], ("o-", "x--", "s:"), strict=True):
        # A rate of zero has no place on a logarithmic axis.
        ax.semilogy(snrs, [each[name] or np.nan for each in rates], style, label=name)
        print(f"{name:30}" + "".join(f"{each[name]:10.1e}" for each in rates))
    ax.set(xlabel="mean SNR on a subcarrier, dB", ylabel="bit error rate after decoding", xticks=snrs)
    ax.set_title("Coded 16-QAM OFDM over Rayleigh fading")
    ax.grid(alpha=0.3)
    ax.legend()
    ax.figure.savefig(path, dpi=100)
    return rates


if __name__ == "__main__":
    main(sys.argv[1] if len(sys.argv) == 2 else sys.exit(__doc__))
