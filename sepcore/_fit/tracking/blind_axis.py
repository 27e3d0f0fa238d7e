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
from sepcore._fit.common.valleys.search import Valleys, find_valleys
from sepcore._fit.tracking.chunk import FEW_STATES, LEAST_ROWS, RESOLVED, ROWS_TO_REFUSE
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
# A lump on a cut is taken for idle rows if it has so many times the rows of any level.
DOMINANT = 2.5
# A stream has many chunks, so a chance valley must be rare.
FALSE_ALARM = 1e-4
# A lump with under this share of an average level's rows may be glitches.
GLITCHES = 0.02


class Fit(NamedTuple):
    levels: Levels
    likelihood: float
    strays: float  # in average levels


def follow_blind(z: FloatArray, weights: FloatArray, cuts: FloatArray, costs: FloatArray) -> Placement:
    return _Axis(z, weights, cuts, costs).follow()


class _Axis:
    def __init__(self, z: FloatArray, weights: FloatArray, cuts: FloatArray, costs: FloatArray) -> None:
        if weights.min() == weights.max():
            z = np.sort(z)
        else:
            order = np.argsort(z)
            z, weights = z[order], weights[order]
        self.cuts, self.costs, self.n = cuts, costs, len(cuts) + 1
        middle, span = cuts[0] / 2 + cuts[-1] / 2, cuts[-1] - cuts[0]
        distances = np.sort(np.abs(z[:: len(z) // 64 + 1] - middle))
        usual = distances[len(distances) // 2] or distances[-1]
        first, last = z.searchsorted([middle - FAR * max(span, usual), middle + FAR * max(span, usual)])
        self.z, self.weights = z[first : last + 1], weights[first : last + 1]
        if self.z[-1] > middle + FAR * max(span, usual):
            self.z, self.weights = self.z[:-1], self.weights[:-1]
        self.spacing = span / (self.n - 2) if span else 2 * usual or 1.0
        self.line = self._binned(self.spacing)
        self.even = are_even(cuts)

    def _binned(self, spacing: float) -> Line:
        return Line(self.z, self.weights, spacing / BINS, self.weights.sum() / (BINS // 2 * self.n))

    def follow(self) -> Placement:
        still = Placement(1.0, 0.0, self.cuts)
        if self.line.total < LEAST_ROWS:
            return still
        idle = self._has_idle_rows()
        fit = self._fit(self.cuts, idle)
        crowded = False
        if not idle and not self._is_plain(fit):
            fit, crowded = self._by_order(fit)
        levels = fit.levels if fit.levels.is_even else self._merged(fit.levels)
        found = crossings(levels, self.costs)
        if not levels.is_even:
            found = self._in_valleys(levels, found)
        placement, places = mapped(self.cuts, found, levels.is_even, 2.0)
        if levels.is_even:
            if placement.statistic and not (self._shows_comb(levels) or self._looks_gaussian(levels)):
                placement = still
        elif not crowded:
            placement = with_single_cuts(placement, found, places)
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
            state[:, -1] = idle * self.line.total / 4, (means[0] + means[-1]) / 2, variances[0] / 2
            likelihood, information = self.line.fit(state, priors, span, even, idle)
            strays = (1 - state[0].sum() / self.line.total) * self.n
            return Fit(
                Levels(state[0, :-1], state[1, :-1], state[2, :-1], even, max(information, 0.1)),
                likelihood,
                strays,
            )

        if self.even:
            step = (cuts[-1] - cuts[0]) / (self.n - 2)
            even = improved(cuts.mean() + step * (np.arange(self.n) - (self.n - 1) / 2), priors, True)
            if idle:
                return even
        free = improved(medians, ((upper - lower) / 1.35) ** 2 + priors / 4, False)
        if not self.even:
            if self.n >= FEW_STATES or _separation(free.levels) > OVERLAPPING:
                return free
            even = improved(np.linspace(medians[0], medians[-1], self.n), np.full(self.n, priors.max()), True)
            if not self._looks_gaussian(even.levels):
                return free
        return free if 2 * (free.likelihood - even.likelihood) > by_chance(2 * self.n - 3, 3) else even

    def _looks_gaussian(self, levels: Levels) -> bool:
        """A few even states can be told apart with no valleys, if the rows look like their Gaussians."""
        counts, means, variances, _, _ = levels
        if self.n > FEW_STATES or counts.min() < ROWS_TO_REFUSE / 3 or not _separation(levels) > RESOLVED:
            return False
        peaks, valleys = self._around(means)
        step = means[1] - means[0]
        # The triangles under which the rows are counted widen each Gaussian by a twenty-fourth of a step².
        squares = (means[0] + step / 2 * np.arange(2 * self.n - 1)[:, None] - means) ** 2
        expected = np.exp(-squares / (2 * variances + step**2 / 12)) @ counts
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
        counts = self.line.near(places, np.full(len(places), abs(step) / 2))
        return counts[1::2], counts[::2]

    def _shows_comb(self, levels: Levels) -> bool:
        """Any lump stands above its flanks, so the heaviest level is left out."""
        peaks, valleys = self._around(levels.means)
        flanks, heaviest = (valleys[1:] + valleys[:-1]) / 2, levels.counts.argmax()
        return contrast(peaks.sum() - peaks[heaviest], 1, flanks.sum() - flanks[heaviest], 1) > SEEN / 2

    def _is_plain(self, fit: Fit) -> bool:
        counts, means, variances, is_even, _ = fit.levels
        return bool(
            is_even
            and fit.strays < STRAYS
            and counts.min() > STRAYS * counts.mean()
            and means[1] - means[0] > 1.5 * RESOLVED * math.sqrt(variances[0])
        )

    def _by_order(self, fit: Fit) -> tuple[Fit, bool]:
        """When every level is seen, their order says which is which. Also: do lumps outnumber levels?"""
        valleys = find_valleys(self.z, self.weights, false_alarm=FALSE_ALARM)
        cuts, counts = valleys.cuts, self.line.quartiles(valleys.cuts)[0]
        # A few glitches that lie together are no level.
        while len(cuts) >= self.n and counts.min() < GLITCHES * self.line.total / self.n:
            cuts = np.delete(cuts, min(counts.argmin(), len(cuts) - 1))
            counts = self.line.quartiles(cuts)[0]
        if len(cuts) != self.n - 1 or not _are_alike(cuts, self.cuts) or self._cuts_hold():
            if self._without_outer_lumps(valleys):
                fit = self._fit(self.cuts)
            # A valley in the middle of a level parts two lumps that it covers.
            cuts = cuts[(self.z[0] < cuts) & (cuts < self.z[-1])]
            counts, widths = self.line.quartiles(cuts)[0], np.sqrt(fit.levels.variances[:, None])
            covered = (np.abs(cuts - fit.levels.means[:, None]) < widths) & (
                fit.levels.counts[:, None] > counts.min()
            )
            large = counts > STRAYS * self.line.total / self.n
            return fit, bool(large.sum() > self.n or (covered & large[1:] & large[:-1]).any())
        if self.n > 2 and np.ptp(cuts) < np.ptp(self.cuts) / 2:
            self.line = self._binned(np.ptp(cuts) / (self.n - 2))
        ordered = self._fit(cuts)
        price = by_chance(2 * self.n - 3, 3) / 2 * (fit.levels.is_even - ordered.levels.is_even)
        own = np.abs(self.cuts.searchsorted(fit.levels.means) - np.arange(self.n)).max() == 0
        agrees = (cuts.searchsorted(fit.levels.means) == np.arange(self.n)).all()
        return (fit if agrees and own and fit.likelihood + price >= ordered.likelihood else ordered), False

    def _cuts_hold(self) -> bool:
        """Does every interval have rows in its middle, and fewer at its cuts? Then nothing has slipped."""
        if self.n < 3:
            return False
        places = nominal_levels(self.cuts)
        reach = np.minimum(self.cuts - places[:-1], places[1:] - self.cuts)
        lower, at, upper = (self.line.near(self.cuts + side * reach, reach / 2) for side in (-1, 0, 1))
        return bool((np.minimum(lower, upper) > 1.5 * at + 0.5).all())

    def _without_outer_lumps(self, valleys: Valleys) -> bool:
        """An outer interval may hold many lumps, as "five photons or more" does. Only the nearest counts."""
        inner = (valleys.centres[:, 0] < self.cuts[[0, -1], None]) & (
            self.cuts[[0, -1], None] < valleys.centres[:, 1]
        )
        edges = np.concatenate([[-np.inf], valleys.cuts, [np.inf]])
        low = edges[inner[0].argmax()] if inner[0].any() else -np.inf
        high = edges[inner[1].argmax() + 2] if inner[1].any() else np.inf
        kept = slice(*self.z.searchsorted([low, high]))
        if len(self.z[kept]) in (0, len(self.z)):
            return False
        self.z, self.weights = self.z[kept], self.weights[kept]
        if self.n == 2:
            self.spacing = float(np.ptp(valleys.centres[inner[0].argmax()]))
        self.line = self._binned(self.spacing)
        return True

    def _merged(self, levels: Levels) -> Levels:
        """A level that the rows lack may have split its neighbour's lump. That lump is made whole again."""
        counts, means, variances = (np.array(part) for part in levels[:3])
        counts[counts < 2] = 0
        while len(present := np.flatnonzero(counts)) > 1:
            widths = np.sqrt(variances[present])
            separations = 2 * np.diff(means[present]) / (widths[1:] + widths[:-1])
            if separations.min() > RESOLVED:
                break
            pair = present[separations.argmin() :][:2]
            total, mean = counts[pair].sum(), np.average(means[pair], 0, counts[pair])
            variance = np.average(variances[pair] + (means[pair] - mean) ** 2, 0, counts[pair])
            counts[pair], owner = 0, np.clip(self.cuts.searchsorted(mean), *pair)
            counts[owner], means[owner], variances[owner] = total, mean, variance
        # Idle rows on a level would make it look narrow, and so draw its cuts in.
        top, others = counts.argmax(), counts * (np.arange(self.n) != counts.argmax())
        if others.any() and counts[top] > DOMINANT * others.max():
            variances[top] = max(variances[top], variances[others.argmax()])
        return levels._replace(
            counts=counts, means=means, variances=variances, information=levels.information**2
        )

    def _in_valleys(self, levels: Levels, found: Crossings) -> Crossings:
        """Keep the crossings that lie in valleys. Skewed levels do not cross where Gaussians would."""
        precisions = found.precisions * (levels.counts[1:] * levels.counts[:-1] > 0)
        shifts, contrasts = np.zeros(self.n - 1), np.zeros(self.n - 1)
        bayes = crossings(levels, np.ones(self.n)).weighted
        gaps = np.diff(self.z[:: len(self.z) // 256 + 1])
        step = gaps[gaps > 0].min(initial=np.inf)
        for at in np.flatnonzero(precisions):
            places = np.append(np.linspace(levels.means[at], levels.means[at + 1], 33), bayes[at])
            distance = places[-2] - places[0]
            narrower = math.sqrt(levels.variances[at : at + 2].min())
            width = max(min(distance / 6, 2 * narrower), min(step, distance / 3))
            counts = self.line.near(places, np.full(len(places), width))
            # Scaled so that the counts vary as Poisson's do.
            counts *= 1.5
            floor = counts[:-1].argmin()
            peak = min(counts[:floor].max(initial=0), counts[floor:-1].max(initial=0))
            contrasts[at] = contrast(peak, 1, counts[floor], 1)
            # Between unequal Gaussians, too, the crossing is somewhat above the floor.
            blurred = levels.variances[at : at + 2] + width**2 / 6
            squares = (places[[-1, floor], None] - levels.means[at : at + 2]) ** 2 / blurred
            expected = np.exp(-squares / 2) @ (levels.counts[at : at + 2] / np.sqrt(blurred)) + 1e-300
            if contrast(counts[-1], 1.25 * max(expected[0] / expected[1], 1), counts[floor], 1) > SEEN / 2:
                low = places[counts <= counts[floor] + math.sqrt(counts[floor])]
                shifts[at] = low[np.abs(low - bayes[at]).argmin()] - bayes[at]
        seen = (contrasts > SEEN / 4) & (contrasts.sum() > SEEN)
        return Crossings(found.equal + shifts, found.weighted + shifts, precisions * seen)

    def _check(self, levels: Levels, strays: float, placement: Placement, crowded: bool) -> None:
        counts, means, widths = levels.counts, levels.means, np.sqrt(levels.variances)
        cuts = (placement.cuts - placement.offset) / placement.gain
        if (cuts != self.cuts).any():
            top, others = counts.argmax(), np.sort(counts)[-2]
            if counts[top] > DOMINANT * others and np.abs(self.cuts - means[top]).min() < widths[top]:
                raise FitError("most rows lie in one lump on a cut, as idle rows would")
            if crowded and not levels.is_even:
                raise FitError("there are more lumps than levels")
        edges = np.concatenate([[-np.inf], cuts, [np.inf]])
        beyond = ndtr((edges[:-1] - means) / widths) + ndtr((means - edges[1:]) / widths)
        if counts @ beyond > OVERLAP * counts.sum() and not (levels.is_even and self._looks_gaussian(levels)):
            places = nominal_levels(cuts, self.spacing / 2)
            reach = np.minimum(cuts - places[:-1], places[1:] - cuts)
            lower, at, upper = (1.5 * self.line.near(cuts + side * reach, reach) for side in (-1, 0, 1))
            if contrast(at.sum(), SHALLOW, (lower + upper).sum() / 2, 1) > SEEN:
                raise FitError(
                    "the cuts lie in no valleys (a Mixture can follow levels that overlap so much)"
                )
        missed = strays > self.n / 2 or (crowded and not levels.is_even and counts.min() == 0)
        if missed and self.line.total >= ROWS_TO_REFUSE:
            raise FitError("most rows lie away from the levels")


def _separation(levels: Levels) -> float:
    """Of the closest neighbours, in standard deviations."""
    widths = np.sqrt(levels.variances)
    return float((2 * np.diff(levels.means) / (widths[1:] + widths[:-1])).min())


def _are_alike(found: FloatArray, cuts: FloatArray) -> bool:
    """Drift stretches neighbouring intervals about alike. Lumps that are not the levels seldom do."""
    stretches = np.diff(found) / np.diff(cuts)
    return len(cuts) < 3 or bool(np.abs(np.diff(np.log(stretches))).max() < math.log(2.5))
