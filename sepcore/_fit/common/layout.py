"""How a known layout of Gaussians lies in some rows: one affine map of the means, and the noise.

EM finds the map. Its shear is then shrunk towards none, and the rest towards no change. The work is done in
coordinates in which the layout is centred and its noise is white.
"""

from __future__ import annotations

from typing import Literal, NamedTuple

import numpy as np
from scipy.spatial import KDTree
from scipy.special import chdtri

from sepcore._base.checks import FloatArray
from sepcore._base.once import cached_property
from sepcore._base.outcomes import FitError
from sepcore._fit.common.gaussians import Gaussians, Moments, expectation, log_volume, whiteners_of
from sepcore._fit.common.procrustes import rotation, similarity
from sepcore._fit.common.regression import regress
from sepcore._fit.common.shrinkage import by_chance, share_kept

# EM ends after so many steps, or when a step gains under so many nats.
MOST_STEPS, LEAST_GAIN = 40, 0.05
# Each step that gains makes the next so many times as long. Where levels overlap, plain EM crawls.
OVER_RELAXATION = 1.6
# The noise is first measured on this many rows.
SAMPLED_ROWS = 512
# The share of idle rows that EM starts with. It keeps them if the first step finds so many times more.
IDLE_SHARE, IDLE_EXCESS = 0.05, 1.6
# Beside this share of idle rows, the others are followed only if they are balanced.
IDLE_DOUBT = 0.2
# Rows with no structure lie this far from the nearest point, in spacings: that of a uniform distribution.
UNRESOLVED = 12**-0.5
# If the variance of the noise grows by the first factor, a second start is tried. The second is a bad sign.
GROWTH, JUMP = 1.5, 3.0
# The rows are balanced if their shares differ from the weights by less than this in all.
IMBALANCE = 0.05
# A class with under this share of its weight is unseen. Then rows that fit no class, over this share, tell
# that the layout has slipped.
UNSEEN, STRAYS = 0.1, 0.03
# In spacings. Chance makes no larger move, and a lopsided chunk cannot be trusted with one.
SMALL_MOVE = 0.25
# The second start needs so many rows for each point.
ROWS_A_POINT = 10
# One lump with under this share of the variance that the layout expects is a reading that has stuck.
STUCK = 0.05
# The points of a layout that has jumped are at least so many codes apart.
LEAST_CODES = 3
# Noise-free rows get this much noise, as a share of the spacing.
LEAST_NOISE = 1e-6
# Beside that of a slope which moves the layout as far.
SHIFT_PRICE = 0.05


class Estimate(NamedTuple):
    affine: FloatArray  # (r + 1, r): the offset, then the slopes
    variance: float  # multiplies every covariance
    moments: Moments
    shares: FloatArray
    idle: tuple[float, float] | None  # the share and the variance of rows in which nothing was sent


class Followed(NamedTuple):
    gaussians: Gaussians
    # Where a place in the old layout now lies: ``place @ slopes + offset``.
    slopes: FloatArray
    offset: FloatArray


def follow_layout(
    old: Gaussians, z: FloatArray, weights: FloatArray, classes: np.ndarray | None = None
) -> Followed:
    """`old` as it lies in the rows z (n, r), whose `classes` may be known. Every Gaussian has some weight."""
    cores = old.take(old.cores())
    centre, pooled = old.weights @ old.means, np.average(cores.covariances, 0, cores.weights)
    root = np.linalg.cholesky(pooled)
    inverse = np.linalg.inv(root)
    white = old._replace(
        means=(old.means - centre) @ inverse.T, covariances=inverse @ old.covariances @ inverse.T
    )
    layout = _Layout(white, ((z - centre) @ inverse.T).clip(-1e100, 1e100), weights, classes)
    estimate = layout.blind() if classes is None else layout.labelled()
    slopes, offset = np.eye(len(root)), np.zeros(len(root))
    if estimate is None:
        return Followed(old, slopes, offset)
    affine = layout.shrunk(estimate)
    stretch = layout.noise(estimate, affine)
    if affine is not layout.identity:
        slopes = inverse.T @ affine[1:] @ root.T
        offset = centre + affine[0] @ root.T - centre @ slopes
    new = old._replace(means=old.means @ slopes + offset)
    if stretch is not None:
        stretch = root @ stretch @ inverse
        covariances = stretch @ old.covariances @ stretch.T
        new = new._replace(covariances=(covariances + covariances.swapaxes(1, 2)) / 2)
    return Followed(new, slopes, offset)


class _Layout:
    def __init__(
        self, old: Gaussians, z: FloatArray, weights: FloatArray, classes: np.ndarray | None
    ) -> None:
        self.old, self.z, self.weights, self.classes = old, z, weights, classes
        self.r, self.total = z.shape[1], float(weights.sum())
        self.design = np.column_stack([np.ones(len(old.means)), old.means])
        self.identity = np.eye(self.r + 1)[:, 1:]
        # A wide Gaussian says less about the map than a narrow one.
        self.precisions = self.r / np.trace(old.covariances, axis1=1, axis2=2)
        # The information in one row of the layout. A little is added where the layout is flat.
        self.prior = self.design.T * (old.weights * self.precisions) @ self.design
        self.prior[1:, 1:] += (1e-6 * np.trace(self.prior[1:, 1:]) + 1e-12) * np.eye(self.r)
        # What a shift and a slope explain equally well is taken for a shift.
        self.prior -= (1 - SHIFT_PRICE) * np.outer(self.prior[0], self.prior[0]) / self.prior[0, 0]
        self.anchors, self.owners = old.means[old.cores()], np.unique(old.classes, return_inverse=True)[1]
        self.class_weights = self._by_class(old.weights)
        gaps = KDTree(self.anchors).query(self.anchors, 2)[0][:, 1]
        self.spacing = float(np.median(gaps)) if 0 < np.median(gaps) < np.inf else 4.0
        self.whiteners = whiteners_of(old.covariances)
        # The background reaches the rows, or a layout that misses them all would be the likeliest.
        self.sample = z[:: len(z) // SAMPLED_ROWS + 1]
        self.log_volume = np.log(
            2 * np.ptp(np.quantile(self.sample, [0.1, 0.9], axis=0), axis=0) + 1e-300
        ).sum()

    @cached_property
    def step(self) -> float:
        """Between neighbouring codes, if the rows were rounded; else 0. Rows with no noise are no codes."""
        if 2 * len(np.unique(self.sample[:, 0])) > len(self.sample):
            return 0.0
        codes = np.unique(self.sample, axis=0)
        return float(KDTree(codes).query(codes, [2])[0].min()) if len(codes) > len(self.anchors) else 0.0

    def labelled(self) -> Estimate:
        assert self.classes is not None
        places = self.anchors[np.searchsorted(np.unique(self.old.classes), self.classes)]
        found = regress(places, self.z, self.weights, groups=self.classes, prior=np.eye(self.r))
        # Where the pilots do not span the space, the map goes on as a turn and a gain.
        start = similarity(places, self.z, found.weights, 1e-6 * self.spacing)
        fitted = np.vstack([found.offset, found.slopes])
        seen = np.column_stack([np.ones(len(places)), places])
        gram = seen.T * found.weights @ seen
        start += np.linalg.lstsq(gram + 1e-6 * self.prior, gram @ (fitted - start), rcond=None)[0]
        variance = max(np.trace(found.noise) / self.r, self._least_variance(start))
        if len(self.anchors) == len(self.old.means):
            self.weights = found.weights
            self.total = float(self.weights.sum())
        turn = rotation(start[1:])
        unturned, self.whiteners = self.whiteners, whiteners_of(turn.T @ self.old.covariances @ turn)
        best = self._fitted(start, variance)
        if len(self.anchors) < len(self.old.means):
            # A class of several clusters has no one place, so the map may be better found from none.
            turned, self.whiteners = self.whiteners, unturned
            local = self._fitted(self.identity, max(1.0, self.spacing**2 / 16))
            holds_rows = local.moments.counts.sum() > best.moments.counts.sum() - STRAYS * self.total
            if holds_rows and local.moments.likelihood > best.moments.likelihood:
                return local
            self.whiteners = turned
        return best

    def blind(self) -> Estimate | None:
        """Or None if the rows are one stuck reading, which says nothing of the layout or the noise."""
        distances, nearest = KDTree(np.vstack([self.old.means, np.zeros(self.r)])).query(self.sample)
        sent = distances[nearest < len(self.old.means)]
        variance = np.quantile(sent, 0.7) ** 2 / chdtri(self.r, 0.3) if len(sent) else 1.0
        # Distances alone say little of the noise where the Gaussians differ in width.
        least = 1.0 if np.ptp(self.precisions) else min(1.0, self.spacing**2 / 100)
        variance = max(min(variance, self.spacing**2), least)
        idle = IDLE_SHARE, variance / 2
        first = self._expect(self.identity, variance, self.old.weights, idle, 0.01)
        is_idle = first.counts[-1] > IDLE_EXCESS * IDLE_SHARE * self.total
        is_idle &= np.linalg.norm(self.anchors, axis=1).min() > self.spacing / 4
        shares = self._shares(first.counts)
        near = self._fitted(self.identity, variance, idle if is_idle else None, shares=shares)
        is_plain = self._is_balanced(near.moments) and self._displacement(near) < 0.5
        if is_plain and not self._has_grown(near, GROWTH) and not self._doubt(near):
            return near
        # The mean of an absent class is drawn into another's tail. So each parameter has to earn its place.
        shifted = self._fitted(self.identity, min(variance, 1.0), near.idle, moves="offset", shares=shares)
        price = by_chance(self.r**2, 3) / 2
        scored = [(near.moments.likelihood - price, near), (shifted.moments.likelihood, shifted)]
        # Some other place often fits a lopsided chunk better. Where the rows lie as they did, with the same
        # noise, a jump must take in rows that were left out, and give each class its share.
        at_rest = [each for each in (near, shifted) if self._is_at_rest(each)]
        anew = self._from_moments() if all(self._strays(each) > STRAYS for each in at_rest) else None
        if anew and (not at_rest or (self._is_balanced(anew.moments) and self._strays(anew) < STRAYS)):
            scored.append((anew.moments.likelihood - price + 1, anew))
        most, best = max(scored, key=lambda pair: pair[0])
        if best.variance < STUCK * self._gain(best.affine) ** 2 and self._is_one_class(best.moments):
            return None
        if not (doubt := self._doubt(best)):
            return best
        # In a chunk of one point, the others are free to wander. Then the unchanged layout does as well.
        still = self._fitted(self.identity, variance, near.idle, moves="none", shares=shares)
        if self._doubt(still) or most - still.moments.likelihood > 2 * by_chance(self.identity.size):
            raise FitError(doubt)
        return still

    def _from_moments(self) -> Estimate | None:
        """If every point is seen, the rows' mean and spread give the offset and the gain."""
        distances = np.linalg.norm(self.z - np.median(self.z, axis=0), axis=1)
        usual = np.quantile(distances, 0.8)
        weights = self.weights * (distances <= 4 * usual)
        mean = np.average(self.z, 0, weights)
        spread = weights @ ((self.z - mean) ** 2).sum(axis=1) / weights.sum()
        gain = np.sqrt(spread / (self.old.weights @ (self.old.means**2).sum(axis=1) + self.r))
        if not usual > 0 or self.total < ROWS_A_POINT * max(len(self.anchors), 10):
            return None
        # The few codes of one quiet class, such as dark counts, are no shrunken layout.
        if gain * self.spacing < LEAST_CODES * self.step:
            return None
        found = self._fitted(np.vstack([mean, gain * np.eye(self.r)]), (gain * self.spacing / 5) ** 2)
        resolved = found.variance < (UNRESOLVED * self._gain(found.affine) * self.spacing) ** 2
        is_sound = resolved or not self._has_grown(found, GROWTH)
        return found if is_sound and not self._doubt(found) else None

    def _doubt(self, estimate: Estimate) -> str | None:
        """Why the rows may not be this layout's."""
        counts, gain = estimate.moments.counts, self._gain(estimate.affine)
        sent, strays = counts[: len(self.old.means)], self._strays(estimate)
        if self._has_grown(estimate, JUMP) and estimate.variance > (UNRESOLVED * gain * self.spacing) ** 2:
            return "its rows form no clusters around the means"
        if strays > 0.5:
            return "most of its rows lie far from every mean"
        is_balanced = self._is_balanced(estimate.moments)
        if counts[len(sent) :].sum() > IDLE_DOUBT * self.total and (
            not is_balanced or sent.sum() < IDLE_DOUBT * self.total / 3 + 8
        ):
            return "it is idle: its rows lie in the middle, where nothing is sent"
        if is_balanced:
            return None
        has_unseen = self._unseen(estimate.moments).any()
        if self._has_grown(estimate, JUMP) or (
            has_unseen and (strays > STRAYS or self._displacement(estimate) > SMALL_MOVE)
        ):
            return "the rows fit only some of the means, and those poorly, so the layout may have slipped"
        return None

    def _strays(self, estimate: Estimate) -> float:
        return float(1 - estimate.moments.counts.sum() / self.total)

    def _is_at_rest(self, estimate: Estimate) -> bool:
        has_same_noise = 1 / JUMP < estimate.variance < GROWTH and not self._has_grown(estimate, GROWTH)
        return has_same_noise and self._displacement(estimate) < SMALL_MOVE and self._strays(estimate) < 0.5

    def _has_grown(self, estimate: Estimate, factor: float) -> bool:
        """Has the noise, beside the layout? A change that leaves the points far apart does not matter."""
        relative = estimate.variance / self._gain(estimate.affine) ** 2
        return relative > max(factor, (self.spacing / 8) ** 2)

    def _displacement(self, estimate: Estimate) -> float:
        """How far the average row's mean has moved, in spacings."""
        counts = estimate.moments.counts[: len(self.old.means)] + 1e-100
        squares = ((self.design @ (estimate.affine - self.identity)) ** 2).sum(axis=1)
        return float(np.sqrt(np.average(squares, 0, counts)) / self.spacing)

    def _gain(self, affine: FloatArray) -> float:
        return float(
            np.sqrt(np.trace(affine[1:].T @ self.prior[1:, 1:] @ affine[1:]) / np.trace(self.prior[1:, 1:]))
        )

    def _least_variance(self, affine: FloatArray) -> float:
        """A Gaussian that holds one code would shrink on to it. So none gets narrower than the rounding."""
        gain = self._gain(affine)
        rounding = min(self.step**2 / 12 * self.precisions.max(), gain**2)
        return max((LEAST_NOISE * self.spacing * gain) ** 2, rounding, 1e-200)

    def _is_one_class(self, moments: Moments) -> bool:
        seen = self._by_class(moments.counts)
        return bool(seen.max() > (1 - UNSEEN) * seen.sum())

    def _is_balanced(self, moments: Moments) -> bool:
        shares = self._shares(moments.counts)
        return bool(np.abs(shares - self.old.weights).sum() < IMBALANCE)

    def _shares(self, counts: FloatArray) -> FloatArray:
        """The model's weights, with each class's as the rows have it. Else a lopsided chunk drags the map."""
        seen = self._by_class(counts) + 1e-100
        ratios = seen / (seen.sum() * self.class_weights)
        kept = share_kept(2 * seen @ np.log(ratios), by_chance(len(seen), 3))
        return self.old.weights * (1 + min(2 * kept, 1) * (ratios - 1))[self.owners]

    def _by_class(self, counts: FloatArray) -> FloatArray:
        return np.bincount(self.owners, counts[: len(self.owners)]).astype(float)

    def _expect(
        self,
        affine: FloatArray,
        variance: float,
        shares: FloatArray,
        idle: tuple[float, float] | None,
        strays: float,
    ) -> Moments:
        means, whiteners = self.design @ affine, self.whiteners / np.sqrt(variance)
        background = np.log(strays) - max(log_volume(means, np.sqrt(variance)), self.log_volume)
        if idle:
            shares, means = np.append(shares * (1 - idle[0]), idle[0]), np.vstack([means, affine[0]])
            whiteners = np.concatenate([whiteners, np.eye(self.r)[None] / np.sqrt(idle[1])])
        classes = None if self.classes is None else (self.classes, self.old.classes)
        # A row of a known class has only that class's weight, and so has its background.
        background -= 0 if classes is None else np.log(len(self.anchors))
        return expectation(self.z, self.weights, shares * (1 - strays), means, whiteners, background, classes)

    def _telling(self, moments: Moments) -> FloatArray:
        """The rows of each Gaussian. Without labels, an unseen class has only other classes' tails."""
        counts = moments.counts[: len(self.old.means)]
        if self.classes is not None or self._is_balanced(moments):
            return counts
        return counts * ~self._unseen(moments)[self.owners]

    def _unseen(self, moments: Moments) -> np.ndarray:
        seen = self._by_class(moments.counts)
        return seen < UNSEEN * seen.sum() * self.class_weights

    def _normal_equations(self, moments: Moments) -> tuple[FloatArray, FloatArray]:
        weighted = self.design.T * (self._telling(moments) * self.precisions)
        return weighted @ self.design, weighted @ moments.means[: len(self.owners)]

    def _scatter(self, moments: Moments, affine: FloatArray) -> FloatArray:
        """A narrow Gaussian has no more say than others: it may hold a rail, or one whole number."""
        q = len(self.owners)
        sent = Moments(moments.counts[:q], moments.means[:q], moments.scatters[:q], 0)
        return np.tensordot(self.precisions.clip(max=1), sent.scatters_about(self.design @ affine), 1)

    def _fitted(
        self,
        start: FloatArray,
        variance: float,
        idle: tuple[float, float] | None = None,
        *,
        moves: Literal["all", "offset", "none"] = "all",
        shares: FloatArray | None = None,
    ) -> Estimate:
        """Over-relaxed EM. Without labels, a row's worth of the start keeps few rows from overfitting."""
        prior_rows = 1.0 if self.classes is None else 1e-6
        usual = (self.spacing * self._gain(start) / 5) ** 2
        shares = self.old.weights if shares is None else 0.99 * shares + 0.01 * self.old.weights
        best = Estimate(start, variance, self._expect(start, variance, shares, idle, 1e-3), shares, idle)
        stride = 1.0
        for _ in range(MOST_STEPS):
            moments = best.moments
            gram, sums = self._normal_equations(moments)
            affine, free = best.affine.copy(), slice({"all": None, "offset": 1, "none": 0}[moves])
            gram, sums = gram + prior_rows * self.prior, sums + prior_rows * self.prior @ start
            affine[free] += np.linalg.solve(gram[free, free], (sums - gram @ affine)[free])
            rows = moments.counts[: len(self.owners)] @ (1 / self.precisions.clip(1))
            scatter = np.trace(self._scatter(moments, affine)) / self.r
            variance = max((scatter + prior_rows * usual) / (rows + prior_rows), self._least_variance(affine))
            affine = best.affine + stride * (affine - best.affine)
            variance *= np.clip(variance / best.variance, 0.8, 1.25) ** (stride - 1)
            if idle:
                spread = np.trace(moments.scatters_about(affine[0])[-1]) / self.r / (moments.counts[-1] + 1)
                idle = (
                    min(moments.counts[-1] / self.total, 0.999),
                    np.clip(spread, variance / 100, 2 * variance),
                )
            shares, strays = (
                self._shares(moments.counts),
                np.clip(self._strays(best), 1e-3, 0.9),
            )
            trial = Estimate(
                affine, variance, self._expect(affine, variance, shares, idle, strays), shares, idle
            )
            gain = trial.moments.likelihood - moments.likelihood
            if gain < 0 and stride > 1:
                stride = 1.0
                continue
            best, stride = trial, stride * OVER_RELAXATION
            if abs(gain) < LEAST_GAIN:
                break
        return best

    def shrunk(self, estimate: Estimate) -> FloatArray:
        affine, r = estimate.affine, self.r
        gram, counts = self._normal_equations(estimate.moments)[0], self._telling(estimate.moments)
        if not counts.any():
            return self.identity

        def wald(change: FloatArray) -> float:
            return float(np.sum(change * (gram @ change)) / estimate.variance)

        statistic, deviations = wald(affine - self.identity), 0.0
        information = 1.0
        if self.classes is None:
            # Overlap hides part of the information, which the likelihood ratio knows and Wald's does not.
            deviations = 2.0
            if statistic > by_chance(r * (r + 1), deviations) and self._displacement(estimate) < SMALL_MOVE:
                still = self._fitted(
                    self.identity, estimate.variance, estimate.idle, moves="none", shares=estimate.shares
                )
                ratio = 2 * (estimate.moments.likelihood - still.moments.likelihood)
                information = np.clip(ratio / statistic, 0.1, 1)
                statistic = min(statistic, ratio)
        kept = share_kept(statistic, by_chance(r * (r + 1), deviations))
        if not kept:
            return self.identity
        if self.classes is not None and self._unseen(estimate.moments).any():
            # A few classes would carry a chance gain or turn far out to the others.
            shifted = self.identity.copy()
            shifted[0] = gram[0] @ (affine - self.identity) / gram[0, 0]
            affine = shifted + (affine - shifted) * share_kept(wald(affine - shifted), by_chance(r * r))
        conformal = similarity(
            self.old.means, self.design @ affine, counts * self.precisions, 1e-6 * self.spacing
        )
        if r > 1:
            shear = affine - conformal
            affine = conformal + shear * share_kept(information * wald(shear), by_chance(r * (r + 1) / 2 - 1))
        # Rows spread evenly over the layout, which show no change, hold what a lopsided chunk cannot see.
        doubt = counts.sum() * (1 / kept - 1) if self.classes is None else 0
        if not doubt:
            return self.identity + kept * (affine - self.identity)
        return self.identity + np.linalg.solve(gram + doubt * self.prior, gram @ (affine - self.identity))

    def noise(self, estimate: Estimate, affine: FloatArray) -> FloatArray | None:
        """The matrix that stretches the noise, or None. The plainest wins unless the rows show otherwise."""
        r, counts = self.r, estimate.moments.counts[: len(self.owners)]
        spare, unchanged = counts.sum() - r - 1, affine is self.identity
        if spare < r:
            return None if unchanged else affine[1:].T
        seen = self._scatter(estimate.moments, estimate.affine) / spare
        shape = np.tensordot(counts * self.precisions.clip(max=1), self.old.covariances, 1) / counts.sum()
        lacking = self._least_variance(affine) * np.trace(shape) / r - np.linalg.eigvalsh(seen)[0]
        seen += max(1e-9 * np.trace(seen), lacking) * np.eye(r)
        turn = rotation(affine[1:]).T

        def scaled(stretch: FloatArray) -> FloatArray:
            return stretch * np.sqrt(np.trace(np.linalg.solve(stretch @ shape @ stretch.T, seen)) / r)

        def cost(stretch: FloatArray | None) -> float:
            model = shape if stretch is None else stretch @ shape @ stretch.T
            return spare * (np.trace(np.linalg.solve(model, seen)) + np.linalg.slogdet(model)[1])

        free = np.linalg.cholesky(seen) @ np.linalg.inv(np.linalg.cholesky(turn @ shape @ turn.T)) @ turn
        options = [(scaled(turn), by_chance(1)), (free, by_chance(1) + by_chance(r * (r + 1) / 2 - 1, 3))]
        # Noise that goes with the means keeps a grid a grid, and so keeps its soft decisions fast.
        plainest: list[tuple[FloatArray | None, float]] = [(None, 0.0)] if unchanged else []
        if not unchanged and np.linalg.cond(affine[1:]) < 1e4:
            plainest = [(scaled(affine[1:].T), 0.0)]
        return min([*plainest, *options], key=lambda option: cost(option[0]) + option[1])[0]
