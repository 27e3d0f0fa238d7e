"""The mixtures that `calibrate` chooses among, from one shared noise to several Gaussians a class."""

from __future__ import annotations

import numpy as np
from scipy.spatial import KDTree
from scipy.special import chdtrc, gammainc, gammaln, ndtr

from sepcore._base.checks import FloatArray
from sepcore._fit.calibration.components import richer
from sepcore._fit.calibration.cores import STRONG_EVIDENCE, at_least, fit_cores
from sepcore._fit.calibration.rows import Rows
from sepcore._fit.calibration.scores import SCORED_ROWS, log_densities, sampled
from sepcore._fit.calibration.tails import Tailed, improved, with_tails
from sepcore._fit.common.gaussians import Gaussians, whiteners_of
from sepcore._fit.common.layout import follow_layout
from sepcore._fit.common.regions import group_means, split_by
from sepcore._fit.common.regression import regress
from sepcore._fit.common.shrinkage import by_chance

# A shared tail must gain this many nats.
TAIL_EVIDENCE = 8.0
# It is tried if clearly more rows than this share lie outside the ellipsoid that should hold the rest.
TAIL_START = 0.003
# So many rows that lie far out are glitches rather than a tail.
GLITCHES = 2
# A cell with under this share of the fullest one's rows may hold only tails.
SPILL = 0.15
# A core that the borders cut short is too narrow, so its tails may have so many times the expected rows.
TAIL_ALLOWANCE = 2.0
# With more rows than this for each Gaussian, its tails show, and overfitting costs little.
AMPLE_ROWS = 300
# A level is narrow beside one that is so many times as wide.
WIDER = 3.0
# Without labels, EM sees at most this many rows.
SAMPLED_ROWS = 2**16
# EM for counts takes so many steps. No value is less likely than this, so that a glitch decides nothing.
COUNTING_STEPS, FLOOR = 50, 1e-9
# A mixture's fit is tested in the bins between these quantiles.
QUANTILES = (0.003, 0.02, 0.1, 0.3, 0.5, 0.7, 0.9, 0.98)


def linear(rows: Rows, floor: FloatArray) -> Gaussians:
    """Linear discriminant analysis: one Gaussian for each class, and one covariance."""
    classes, firsts, groups = np.unique(rows.labels, return_index=True, return_inverse=True)
    # About one of its rows, or the rounding of a class at a no-data code would pass for noise.
    counts, means = group_means(offsets := rows.z - rows.z[firsts][groups], rows.weights, groups)
    offsets, means = offsets - means[groups], means + rows.z[firsts]
    pooled = at_least(offsets.T * rows.weights @ offsets / max(counts.sum() - len(counts), 1), floor)
    return Gaussians(counts / counts.sum(), means, np.tile(pooled, (len(means), 1, 1)), classes)


def _cores(rows: Rows, groups: np.ndarray, floor: FloatArray) -> tuple[list[Rows], Gaussians]:
    members = [rows.take(each) for each in split_by(groups)]
    means, covariances = fit_cores(members, floor)
    counts, classes = np.bincount(groups, rows.weights), np.array([each.labels[0] for each in members])
    return members, Gaussians(counts / counts.sum(), means, covariances, classes)


def labelled(rows: Rows, groups: np.ndarray, floor: FloatArray) -> Gaussians:
    """A Gaussian for each group; then a shared tail or Gaussians of their own, if the rows show the need."""
    members, cores = _cores(rows, groups, floor)
    rich, gain = richer(members, cores, floor)
    tailed, tail_gain = _tailed(cores, rows, groups, floor, moves=True)
    if tail_gain > max(gain, 0):
        return tailed
    return rich if gain > 0 or _need_tails(cores, rows) else cores


def _need_tails(cores: Gaussians, rows: Rows) -> bool:
    """A wide level takes every row that a narrow neighbour's Gaussian misses, and few rows show no tail."""
    sizes = np.trace(cores.covariances, axis1=1, axis2=2)
    return bool(sizes.max() > WIDER**2 * sizes.min() and rows.weights.sum() < AMPLE_ROWS * len(sizes))


def _tailed(
    cores: Gaussians, rows: Rows, groups: np.ndarray, floor: FloatArray, moves: bool
) -> tuple[Gaussians, float]:
    """Cores of one covariance with a shared tail, and what that gains beyond its price."""
    if not (cores.covariances == cores.covariances[0]).all():
        return cores, 0.0
    squares = (((rows.z - cores.means[groups]) @ whiteners_of(cores.covariances)[0].T) ** 2).sum(axis=1)
    far, expected = rows.weights @ (chdtrc(len(floor), squares) < TAIL_START), TAIL_START * rows.weights.sum()
    if far <= GLITCHES + expected + 2 * np.sqrt(expected):
        return cores, 0.0
    plain = improved(Tailed(cores, np.ones(1)), rows.z, rows.weights, groups, floor, moves=moves)
    tailed = with_tails(plain, rows.z, rows.weights, groups, floor, moves=moves)
    return tailed.gaussians(), tailed.likelihood - plain.likelihood - TAIL_EVIDENCE


def without_spill(rows: Rows, groups: np.ndarray, floor: FloatArray) -> Rows:
    """Without labels, the cell of an absent class holds its neighbours' tails. Those rows go back to them."""
    counts = np.bincount(groups, rows.weights)
    is_light = (counts < SPILL * counts.max())[groups]
    if not is_light.any():
        return rows
    members, cores = _cores(rows.take(~is_light), np.unique(groups[~is_light], return_inverse=True)[1], floor)
    light, labels, cells = np.flatnonzero(is_light), rows.labels.copy(), rows.cells.copy()
    homes, whiteners = np.array([each.cells[0] for each in members]), whiteners_of(cores.covariances)
    nearest = KDTree(cores.means).query(rows.z[light])[1]
    offsets = np.einsum("ijk,ik->ij", whiteners[nearest], rows.z[light] - cores.means[nearest])
    expected = (
        rows.weights[~is_light].sum() * cores.weights[nearest] * chdtrc(len(floor), (offsets**2).sum(axis=1))
    )
    for own in split_by(groups[light]):
        own = own[np.argsort(expected[own])]
        # The Poisson chance of so many rows beyond each distance.
        if gammainc(np.cumsum(rows.weights[light[own]]), TAIL_ALLOWANCE * expected[own]).min() > TAIL_START:
            labels[light[own]], cells[light[own]] = cores.classes[nearest[own]], homes[nearest[own]]
    return rows._replace(labels=labels, cells=cells)


def unlabelled(rows: Rows, groups: np.ndarray, floor: FloatArray) -> Gaussians:
    """EM from the partition's decisions. The plainest mixture wins unless another gains its price."""
    (members, cores), sample = _cores(rows, groups, floor), rows
    if len(rows.z) > SAMPLED_ROWS:
        sample = rows.take(np.random.default_rng(0).choice(len(rows.z), SAMPLED_ROWS, replace=False))
    z, weights, (q, r) = sample.z, sample.weights, cores.means.shape
    pooled = np.tensordot(cores.weights, cores.covariances, 1)
    start = cores._replace(covariances=np.broadcast_to(pooled, cores.covariances.shape))
    plain, price = improved(Tailed(start, np.ones(1)), z, weights, None, floor), 0.0
    own = improved(Tailed(cores, np.ones(1)), z, weights, None, floor, own=True)
    if own.likelihood - plain.likelihood > (own_price := by_chance((q - 1) * r * (r + 1) / 2, 3) / 2):
        plain, price = own, own_price
    if plain is own and r == 1 and (drawn := _as_counts(sample, own.cores)) is not None:
        return labelled(sample._replace(labels=cores.classes[drawn]), drawn, floor)
    options = [(plain, price)]
    if _need_tails(plain.cores, rows):
        unseen = q / weights.sum() / 2
        options = [(plain._replace(shares=np.array([1, unseen, unseen]) / (1 + 2 * unseen)), price)]
    if not _looks_gaussian(plain.cores, sample):
        options.append((with_tails(plain, z, weights, None, floor, own=plain is own), price + TAIL_EVIDENCE))
    elif plain is not own:
        return plain.cores
    rich, gain = richer(members, cores, floor)
    if gain > 0:
        # Where the classes do not overlap, the decisions are as good as labels.
        decided = improved(Tailed(rich, np.ones(1)), z, weights, None, floor, own=True, steps=0)
        options.append((decided, own_price + TAIL_EVIDENCE))
    return max(options, key=lambda option: option[0].likelihood - option[1])[0].gaussians()


def _as_counts(rows: Rows, cores: Gaussians) -> np.ndarray | None:
    """A core for each row, drawn by EM for counts; or None if the Gaussians explain the rows as well.

    Photon counts are skewed, and their variance grows with their mean. Gaussians would give the dark tail to
    the bright level. So each level is negative binomial here, with one ratio of variance to mean.
    """
    widths = np.sqrt(cores.covariances.ravel())
    sign = np.sign(cores.means[widths.argmax(), 0] - cores.means[widths.argmin(), 0])
    x, centres = sign * rows.z[:, 0], sign * cores.means[:, 0]
    step = max(np.diff(np.unique(x)).min(initial=np.ptp(x)), widths.min() / 4)
    values, bins = np.unique(np.rint((x - x.min()) / step), return_inverse=True)
    counts, scores = (
        np.bincount(bins, rows.weights),
        (x.min() + step * values - centres[:, None]) / widths[:, None],
    )
    half = step / 2 / widths[:, None]
    joint = cores.weights[:, None] * (ndtr(half - np.abs(scores)) - ndtr(-half - np.abs(scores))) + FLOOR
    gaussian = counts @ np.log(joint.sum(axis=0))
    for _ in range(COUNTING_STEPS):
        shares = joint / joint.sum(axis=0) * counts
        sizes = shares.sum(axis=1, keepdims=True)
        means = shares @ values[:, None] / sizes + 1e-3
        ratio = max(np.sum(shares * (values - means) ** 2 / means) / sizes.sum(), 1.001)
        shape = means / (ratio - 1)
        logs = gammaln(values + shape) - gammaln(shape) - gammaln(values + 1)
        joint = (
            sizes / sizes.sum() * np.exp(logs - shape * np.log(ratio) + values * np.log1p(-1 / ratio)) + FLOOR
        )
    if counts @ np.log(joint.sum(axis=0)) < gaussian - STRONG_EVIDENCE:
        return None
    logs = np.log(joint[:, bins])
    drawn: np.ndarray = (logs + np.random.default_rng(0).gumbel(size=logs.shape)).argmax(axis=0)
    return drawn if len(np.unique(drawn)) == len(cores.means) else None


def _looks_gaussian(g: Gaussians, rows: Rows) -> bool:
    """Are the rows' densities and posteriors like those of rows that are drawn from the mixture?"""
    rng, rows = np.random.default_rng(0), sampled(rows, len(g.means))
    picks = rng.choice(len(g.means), SCORED_ROWS, p=g.weights)
    noise = np.linalg.cholesky(g.covariances)[picks] @ rng.normal(size=(len(picks), rows.z.shape[1], 1))
    drawn = sampled(Rows(g.means[picks] + noise[:, :, 0], np.ones(len(picks)), picks, picks), len(g.means))
    summaries = []
    for each in (rows, drawn):
        logs = log_densities(g, each.z)
        summaries.append([logs.max(axis=0), np.exp(logs - logs.max(axis=0)).sum(axis=0)])
    for seen, expected in zip(*summaries, strict=True):
        edges = np.unique(np.quantile(expected, QUANTILES))
        counts = np.bincount(edges.searchsorted(seen), rows.weights, len(edges) + 1)
        shares = (np.bincount(edges.searchsorted(expected), minlength=len(edges) + 1) + 1) / len(expected)
        statistic = ((counts - counts.sum() * shares) ** 2 / shares).sum() / counts.sum()
        if statistic / (1 + counts.sum() / len(expected)) > by_chance(len(edges), 3):
            return False
    return True


def on_points(
    points: FloatArray, rows: Rows, metric: FloatArray, floor: FloatArray, known: bool
) -> Gaussians:
    """One affine image of the points, one noise and equal weights. `metric` is the covariance of white noise.

    Unless the labels are `known`, they are the partition's decisions, and only the start of EM.
    """
    (c, n_coordinates), root = points.shape, np.linalg.cholesky(metric)
    white, r = rows.z @ np.linalg.inv(root).T, len(root)
    if n_coordinates > r:
        points = regress(points[rows.labels], white, rows.weights, groups=rows.labels)(points)
    means = np.pad(points, [(0, 0), (0, r - points.shape[1])])
    found = Gaussians(np.full(c, 1 / c), means, np.broadcast_to(np.eye(r), (c, r, r)), np.arange(c))
    found = follow_layout(found, white, rows.weights, rows.labels).gaussians
    if not known:
        found = follow_layout(found, white, rows.weights).gaussians
    noise = at_least(root @ found.covariances[0] @ root.T, floor)
    found = found._replace(means=found.means @ root.T, covariances=np.broadcast_to(noise, (c, r, r)))
    tailed, gain = _tailed(found, rows, rows.labels, floor, moves=False) if known else (found, 0.0)
    return tailed if gain > 0 else found


def fits_points(points: FloatArray, rows: Rows) -> bool:
    """As far as the rows tell, are the means an affine image of the points, and the shares equal?"""
    found = regress(points[rows.labels], rows.z, rows.weights, groups=rows.labels)
    kept, r = found.weights > 0, rows.z.shape[1]
    counts, means = group_means(found.residuals[kept], found.weights[kept], rows.labels[kept], len(points))
    misfit = np.trace(np.linalg.pinv(found.noise) @ (means.T * counts @ means))
    unevenness = ((counts - counts.mean()) ** 2).sum() / counts.mean()
    freedom = r * (np.count_nonzero(counts) - found.freedom)
    return freedom > 0 and misfit < by_chance(freedom) and unevenness < by_chance(len(counts), 3)
