"""Following the levels of one axis with no labels: EM fits them, and valleys bear them out."""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np
from scipy.special import ndtr

from sepcore._base.checks import FloatArray
from sepcore._base.outcomes import FitError
from sepcore._fit.common.regions import are_even, nominal_levels
from sepcore._fit.common.shrinkage import by_chance
from sepcore._fit.common.valleys.search import find_valleys
from sepcore._fit.tracking import starts
from sepcore._fit.tracking.chunk import (
    DESIGNED,
    FEW_STATES,
    LEAST_GROUP,
    LEAST_ROWS,
    NO_VALLEYS,
    RESOLVED,
    ROWS_TO_REFUSE,
    UNSEEN,
)
from sepcore._fit.tracking.levels import Crossings, Levels, Placement, crossings, mapped, with_single_cuts
from sepcore._kernels.fit.expectation import Line
from sepcore._kernels.fit.modes import contrast

# EM sees about this many bins for each level.
BINS = 8
# Rows so many times as far from the cuts as is usual are glitches or no-data codes.
FAR = 30.0
# The contrast, in nats, at which a valley or a comb of them counts as seen.
SEEN = 4.0
# Levels that are fewer standard deviations apart than this overlap too much to show their own widths.
OVERLAPPING = 4.5
# Levels that overlap by less than this share of their rows need show no valleys, as in a lopsided chunk.
OVERLAP = 0.06
# A cut with clearly more than this share of the density at its levels lies in no valley.
SHALLOW = 0.8
# The fit is in doubt if the background takes this share of the rows that an average level has.
STRAYS = 0.25
# A lump on the middle cut is taken for idle rows if it has so many times the rows of any level.
DOMINANT = 2.5
# A stream has many chunks, so a chance valley must be rare.
FALSE_ALARM = 1e-4
# Flanks whose rows differ by less than this logarithm matter little to a crossing, however clear it is.
SKEW = 0.3


class Fit(NamedTuple):
    levels: Levels
    likelihood: float
    strays: float  # in average levels


class Axis:
    """Rows z along an axis with `cuts`. `step` is that of rounded features which z mixes, or 0."""

    def __init__(self, z: FloatArray, weights: FloatArray, cuts: FloatArray, costs: FloatArray, step: float):
        if weights.min() == weights.max():
            z = np.sort(z)
        else:
            order = np.argsort(z)
            z, weights = z[order], weights[order]
        self.cuts, self.costs, self.step, self.n = cuts, costs, step, len(cuts) + 1
        middle, span = cuts[0] / 2 + cuts[-1] / 2, cuts[-1] - cuts[0]
        distances = np.sort(np.abs(z[:: len(z) // 64 + 1] - middle))
        usual = distances[len(distances) // 2] or distances[-1]
        kept = np.abs(z - middle) <= FAR * max(span, usual)
        self.z, self.weights = z[kept], weights[kept]
        self.spacing = span / (self.n - 2) if span else 2 * usual or 1.0
        # No window is narrower than a code, or Gaussians that settled on two codes would have a valley.
        gaps = np.diff(self.z)
        self.code = gaps.min(where=gaps > 0, initial=np.inf) if np.count_nonzero(gaps) >= self.n else 0.0
        self.line = self._binned()
        self.even = are_even(cuts)
        # The crossings that `find_valleys` sees, which assume no shape, if it sees every level.
        self.valley_cuts: FloatArray | None = None

    def _binned(self) -> Line:
        return Line(self.z, self.weights, self.spacing / BINS, self.weights.sum() / (BINS // 2 * self.n))

    def follow(self) -> Placement:
        still = Placement(1.0, 0.0, self.cuts)
        if self.line.total < LEAST_ROWS:
            return still
        idle = self._has_idle_rows()
        fit, crowded = self._fit(self.cuts, idle), False
        if not (fit.levels.is_even if idle else self._is_plain(fit)):
            fit, crowded = self._by_order(fit)
        levels = fit.levels
        skewed = self.valley_cuts is not None and not levels.is_even and self._is_skewed(levels)
        found = crossings(levels, self.costs) if levels.is_even else self._in_valleys(levels, skewed)
        placement, places = mapped(self.cuts, found, levels.is_even, blind=True)
        if not levels.is_even:
            # Skewed levels that drift, as memory cells do, each go their own way.
            placement = with_single_cuts(placement, found, places, skewed and placement.statistic > 0)
        elif placement.statistic and not (self._shows_comb(levels) or self._looks_gaussian(levels)):
            placement = still
        self._check(levels, fit.strays, placement, crowded)
        return placement

    def _fit(self, cuts: FloatArray, idle: bool = False) -> Fit:
        """From the levels that `cuts` part. They are evenly spaced unless the rows show otherwise."""
        counts, lower, medians, upper = self.line.quartiles(cuts)
        centres = nominal_levels(cuts, self.spacing / 2)
        medians = np.where(counts > 0, medians, centres)
        gaps = np.abs(centres[1:] - centres[:-1]) if self.n > 2 else medians[1:] - medians[:1]
        priors = (np.minimum(np.append(gaps, np.inf), np.append(np.inf, gaps)) / 5) ** 2 + 1e-300
        span = max(medians[-1] - medians[0] + 4 * gaps.max(), 1e-150)

        def improved(means: FloatArray, variances: FloatArray, even: bool) -> Fit:
            state = np.empty((3, self.n + 1))
            state[:, :-1] = counts + 0.1, means, variances
            state[:, -1] = (idle and even) * self.line.total / 4, (means[0] + means[-1]) / 2, variances[0] / 2
            likelihood, information = self.line.fit(state, priors, span, even, idle and even)
            strays = (1 - state[0].sum() / self.line.total) * self.n
            counted, means, variances = state[:, :-1]
            return Fit(Levels(counted, means, variances, even, max(information, 0.1)), likelihood, strays)

        if self.even:
            step = (cuts[-1] - cuts[0]) / (self.n - 2)
            even = improved(cuts.mean() + step * (np.arange(self.n) - (self.n - 1) / 2), priors, True)
        free = improved(medians, ((upper - lower) / 1.35) ** 2 + priors / 4, False)
        if not self.even:
            if self.n >= FEW_STATES or _separations(free.levels).min() > OVERLAPPING:
                return free
            even = improved(np.linspace(medians[0], medians[-1], self.n), np.full(self.n, priors.max()), True)
            if not self._looks_gaussian(even.levels):
                return free
        return free if 2 * (free.likelihood - even.likelihood) > by_chance(2 * self.n - 3, 3) else even

    def _looks_gaussian(self, levels: Levels) -> bool:
        """A few even states can be told apart with no valleys, if the rows look like their Gaussians."""
        means, is_resolved = levels.means, _separations(levels).min() > RESOLVED
        if self.n > FEW_STATES or levels.counts.min() < ROWS_TO_REFUSE / 3 or not is_resolved:
            return False
        # One skewed lump looks like two Gaussians too. But those would both lie on one side of the cut.
        if (self.cuts.searchsorted(means) != np.arange(self.n)).any():
            return False
        peaks, valleys = self._around(means)
        step = means[1] - means[0]
        expected = _expected(levels, means[0] + step / 2 * np.arange(2 * self.n - 1), step / 2)
        ratio = expected[1::2].sum() / expected[::2].sum()
        return contrast(1.5 * valleys[1:-1].sum(), 1.05 * ratio, 1.5 * peaks.sum(), 1) < SEEN

    def _has_idle_rows(self) -> bool:
        """Is there a lump on the middle cut, where nothing is sent, while the other cuts lie in valleys?"""
        if self.n % 2 or not self.even:
            return False
        peaks, valleys = self._around(nominal_levels(self.cuts))
        middle = self.n // 2
        if valleys[middle] < 0.8 * max(peaks[middle - 1], peaks[middle]) or valleys[middle] < LEAST_ROWS:
            return False
        others = np.delete(valleys[1:-1], middle - 1)
        stands_out = contrast(valleys[middle], 1, others.mean(), 1) > SEEN
        return bool(stands_out and others.mean() <= np.delete(peaks, [middle - 1, middle]).mean())

    def _around(self, means: FloatArray) -> tuple[FloatArray, FloatArray]:
        """The rows near evenly spaced levels, and near the places between and beyond them."""
        step = (means[-1] - means[0]) / (self.n - 1)
        places = means[0] + step / 2 * np.arange(-1.0, 2 * self.n)
        counts = self.line.near(places, np.full(len(places), max(abs(step) / 2, self.code)))
        return counts[1::2], counts[::2]

    def _shows_comb(self, levels: Levels) -> bool:
        """Any lump stands above its flanks, so the heaviest level is left out."""
        peaks, valleys = self._around(levels.means)
        flanks, heaviest = (valleys[1:] + valleys[:-1]) / 2, levels.counts.argmax()
        return contrast(peaks.sum() - peaks[heaviest], 1, flanks.sum() - flanks[heaviest], 1) > SEEN / 2

    def _is_plain(self, fit: Fit) -> bool:
        counts, means, variances, is_even, _ = fit.levels
        are_apart = means[1] - means[0] > 1.5 * RESOLVED * math.sqrt(variances[0])
        return bool(is_even and are_apart and fit.strays < STRAYS and counts.min() > STRAYS * counts.mean())

    def _by_order(self, fit: Fit) -> tuple[Fit, bool]:
        """When every level is seen, their order says which is which. Also: do lumps outnumber levels?"""
        if self.even and self._is_plain(spread := self._by_moments()) and self._shows_comb(spread.levels):
            return spread, False
        cuts = find_valleys(self.z, self.weights, false_alarm=FALSE_ALARM, step=self.step).cuts
        if len(cuts) == self.n - 1:
            ordered, (counts, means) = self._fit(cuts), fit.levels[:2]
            # If the cuts lie in valleys already, as between photon numbers, the order has to explain all.
            misses = np.abs(means - nominal_levels(self.cuts))[counts > 1] / self.spacing
            slips = self.n > 2 and np.mean(cuts.searchsorted(means) != np.arange(self.n)) > 0.5
            # An outer level that hides further lumps is wide, and lies too far out.
            explains = counts.min() < LEAST_GROUP and ordered.strays < STRAYS
            explains &= are_even(ordered.levels.means, DESIGNED) >= self.even
            are_lumps = (_separations(fit.levels, counts >= LEAST_GROUP) > RESOLVED).all()
            if explains or not (slips and are_lumps and misses.size and np.median(misses) < 0.3):
                self.valley_cuts = cuts
                return ordered, False
        rows, _, peaks, _ = self.line.quartiles(cuts)
        if self.even:
            start = self.cuts if fit.levels.is_even else starts.by_spacing(self.cuts, peaks, rows)
        else:
            start = starts.by_rough_order(self.cuts, cuts, peaks)
        if start is not self.cuts:
            trial = self._fit(start)
            if self.even and not (trial.levels.is_even or trial.likelihood > fit.likelihood):
                start = self.cuts
            else:
                fit = trial
        if self._without_outer_lumps(cuts, start):
            fit, rows = self._fit(start), self.line.quartiles(cuts)[0]
        large = rows > STRAYS * self.line.total / self.n
        return fit, bool(large.sum() > self.n)

    def _by_moments(self) -> Fit:
        """From even levels of equal weight that have the rows' mean and variance."""
        z = self.z.clip(*self.z[[len(self.z) // 200, -1 - len(self.z) // 200]])
        mean = np.average(z, 0, self.weights)
        step = math.sqrt(np.average((z - mean) ** 2, 0, self.weights) * 12 / (self.n**2 - 0.6))
        return self._fit(mean + max(step, self.spacing / 100) * (np.arange(1, self.n) - self.n / 2))

    def _without_outer_lumps(self, valleys: FloatArray, cuts: FloatArray) -> bool:
        """An outer interval may hold many lumps, as "five photons or more" does. Only the nearest counts."""
        medians, ends, gap = self.line.quartiles(valleys)[2], [-np.inf, np.inf], self.spacing
        for end, cut in enumerate(cuts[[0, -1]]):
            at = int(medians.searchsorted(cut))
            pair = medians[max(at - 1, 0) : at + 1]
            if abs(cut - pair.mean()) < 0.4 * np.ptp(pair):
                gap = np.ptp(pair)
                # A rail or a quantiser can part a level too, but into lumps that are close together.
                if (beyond := (medians - cut) * (2 * end - 1) > gap).any():
                    ends[end] = valleys[beyond.argmax() - 1] if end else valleys[beyond.sum() - 1]
        kept = slice(*self.z.searchsorted(ends))
        if len(self.z[kept]) in (0, len(self.z)):
            return False
        self.z, self.weights = self.z[kept], self.weights[kept]
        self.spacing = gap if self.n == 2 else self.spacing
        self.line = self._binned()
        return True

    def _in_valleys(self, levels: Levels, skewed: bool) -> Crossings:
        """The crossings that lie in valleys. Skewed levels do not cross where Gaussians would."""
        found, contrasts = crossings(levels, self.costs), np.zeros(self.n - 1)
        # A level that the rows lack may have taken half of its neighbour's lump. Then neither tells.
        present = np.flatnonzero(levels.counts > 2)
        is_split, tells = _separations(levels, present) <= RESOLVED, levels.counts > 2
        tells[present[:-1][is_split]] = tells[present[1:][is_split]] = False
        for at in np.flatnonzero(found.precisions * tells[1:] * tells[:-1]):
            low, high = levels.means[at : at + 2]
            narrower = math.sqrt(levels.variances[at : at + 2].min())
            width = max(min((high - low) / 6, 2 * narrower), self.code)
            # Scaled so that the counts vary as Poisson's do.
            counts = 1.5 * self.line.near(np.linspace(low, high, 33), np.full(33, width))
            floor = counts.argmin()
            peak = min(counts[: floor + 1].max(), counts[floor:].max())
            contrasts[at] = contrast(peak, 1, counts[floor], 1)
        shifts = np.zeros(self.n - 1)
        if skewed and self.valley_cuts is not None:
            shifts = self.valley_cuts - crossings(levels, np.ones(self.n)).weighted
        # A few rows may show a level as far narrower than it is.
        fewer = np.minimum(levels.counts[1:], levels.counts[:-1])
        seen = (contrasts > SEEN / 4) * (contrasts.sum() > SEEN) * fewer / (fewer + LEAST_ROWS)
        equal, halfway = found.equal + shifts, levels.means[1:] / 2 + levels.means[:-1] / 2
        if 2 * levels.counts.argmax() + 1 == self.n:
            # Idle rows make a middle level look heavy and narrow. Its cuts may well belong halfway.
            beside = slice(self.n // 2 - 1, self.n // 2 + 1)
            equal[beside] = self.cuts.clip(*np.sort([equal, halfway], axis=0))[beside]
        return Crossings(equal, found.weighted + shifts, found.precisions * seen)

    def _is_skewed(self, levels: Levels) -> bool:
        """Beside what the Gaussians give them, has any level clearly more rows on one flank?"""
        widths = np.sqrt(levels.variances)
        places, widths = (levels.means + np.outer([-1, -2.5, 1, 2.5], widths)).ravel(), np.tile(widths, 4)
        expected = _expected(levels, places, widths) + 1
        lower, upper = np.log((self.line.near(places, widths) + 1) / expected).reshape(2, -1)
        errors = np.sqrt((1 / expected).reshape(2, -1).sum(axis=0))
        return bool((np.abs(upper - lower) > np.maximum(4 * errors, SKEW)).any())

    def _check(self, levels: Levels, strays: float, placement: Placement, crowded: bool) -> None:
        counts, means = levels.counts, levels.means
        cuts = (placement.cuts - placement.offset) / placement.gain
        if (cuts != self.cuts).any():
            top, middle = counts.argmax(), self.cuts[(self.n - 1) // 2]
            if (
                counts[top] > DOMINANT * np.sort(counts)[-2]
                and (middle - means[top]) ** 2 < levels.variances[top]
            ):
                raise FitError("most rows lie in one lump on a cut, as idle rows would")
            if crowded and not levels.is_even:
                raise FitError("there are more lumps than levels")
        is_long, overlap = self.line.total >= ROWS_TO_REFUSE, _beyond(levels, placement).sum()
        may_lack_valleys = overlap > OVERLAP * counts.sum() and (self.valley_cuts is None or levels.is_even)
        if may_lack_valleys and not (levels.is_even and self._looks_gaussian(levels)):
            places, ends = nominal_levels(cuts, self.spacing / 2), [0, -1]
            if not are_even(cuts, DESIGNED):
                # An outer level may lie anywhere in its open interval.
                places[ends] = np.where(counts[ends] > UNSEEN * counts.mean(), means[ends], places[ends])
            reach = np.abs(np.diff(places)) / 2 + 1e-300
            lower, at, upper = (1.5 * self.line.near(each, reach) for each in (places[:-1], cuts, places[1:]))
            if contrast(at.sum(), SHALLOW, (lower + upper).sum() / 2, 1) > SEEN / (1 + 3 * is_long):
                raise FitError(NO_VALLEYS)
        if is_long and strays > self.n / 2:
            raise FitError("most rows lie away from the levels")


def _beyond(levels: Levels, placement: Placement) -> FloatArray:
    """The rows that each level's Gaussian has beyond its cuts."""
    edges = np.concatenate([[-np.inf], (placement.cuts - placement.offset) / placement.gain, [np.inf]])
    means, widths = levels.means, np.sqrt(levels.variances)
    return levels.counts * (ndtr((edges[:-1] - means) / widths) + ndtr((means - edges[1:]) / widths))


def _expected(levels: Levels, places: FloatArray, widths: FloatArray | float) -> FloatArray:
    """The rows that `Line.near` would count. Its triangle adds a sixth of its width² to a variance."""
    blurred = levels.variances + np.reshape(widths, (-1, 1)) ** 2 / 6
    squares = (places[:, None] - levels.means) ** 2 / blurred
    return widths * (np.exp(-squares / 2) / np.sqrt(2 * np.pi * blurred) @ levels.counts) + 1e-300


def _separations(levels: Levels, which: np.ndarray | slice = slice(None)) -> FloatArray:
    """Between neighbours, in standard deviations."""
    widths = np.sqrt(levels.variances[which])
    return 2 * np.diff(levels.means[which]) / (widths[1:] + widths[:-1])
