"""The steps that add up the two sides of each bit, two terms at a time.

Components that agree in some of the bits are added once for all of those bits. So q components take 2 q or
3 q steps, whatever the number of bits.

A *far* step need only keep its larger term, if the gain is enough. Along an axis, a level's score tops the
lesser of two around it by the gain times a *margin*, the product of its distances to them. That gives two
kinds. Only two neighbours matter in a side, so steps among its even or its odd terms are far. And on a
mirrored axis, where rows are reflected into the upper half, steps within the lower half are far.
"""

from __future__ import annotations

from functools import lru_cache
from itertools import groupby, pairwise
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from sepcore._base.checks import FloatArray

# Steps go through the components in order, which suits the cache. Those for so many components are sorted by
# depth, so that the processor finds independent ones.
WINDOW = 64
# The share of a side, or of a step's sum, that far steps may drop.
FAR_ERROR = 2e-5
# Far steps come in tiers 1 and 2, by their margins in levels. With less, too few rows would have the gain.
TIER_MARGINS = 3, 6
# A receiver that makes a mixture for each frame uses the same few bit maps again.
KEPT_BIT_MAPS = 8
# Of a part that decides all columns and is not mirrored, the kernel needs only one.
FIRST_COLUMN = [(np.zeros(1, np.int32), 0)]


class Part(NamedTuple):
    """A whole mixture or an axis: its (components, columns) booleans as bytes, and the result's columns."""

    ones: bytes
    columns: tuple[int, ...]
    is_mirrored: bool = False


class Sums(NamedTuple):
    """As in `sepcore_stage`."""

    steps: NDArray[np.int32]
    sides: NDArray[np.int32]
    runs: NDArray[np.int32]
    n_places: int
    # The most steps that any term passes.
    depth: int
    # What far steps rely on: a tier, the most levels in a term that is dropped, and the levels of a margin.
    margins: NDArray[np.intp]

    def far_gains(self, levels: FloatArray) -> list[float]:
        """The gain that each tier needs. `levels` has the rows (peak, place) of all parts."""
        tiers, most, three = self.margins[:, 0], self.margins[:, 1], levels[self.margins[:, 2:], 1]
        gains = (np.log2(most / FAR_ERROR) - levels[:, 0].min()) / np.diff(three).prod(axis=1)
        return [gains[tiers == tier].max(initial=0) for tier in (1, 2)]


@lru_cache(KEPT_BIT_MAPS)
def sums_of(parts: tuple[Part, ...], seeks_far: bool = False) -> Sums:
    """For far steps, the parts are axes."""
    q = sum(len(part.ones) // len(part.columns) for part in parts)
    # Term q + i is the sum of pairs[i]. A term's span is its first and its last component.
    pairs: list[tuple[int, int]] = []
    margins: list[tuple[int, ...]] = []
    sides, tiers = [0] * sum(2 * len(part.columns) for part in parts), dict[int, int]()
    depths, spans, in_lower_half = [0] * q, [(k, k) for k in range(q)], set[int]()

    def mark_far(steps: range, most: int, triples: list[tuple[int, int, int]]) -> None:
        tier = sum(min((b - a) * (c - b) for a, b, c in triples) >= least for least in TIER_MARGINS)
        tiers.update({step: max(tier, tiers.get(step, 0)) for step in steps})
        margins.extend((tier, most, *triple) for triple in triples if tier)

    def add(a: int, b: int) -> int:
        # The term that is nearer to the top of the axis comes last.
        pairs.append((a, b) if spans[a][1] < spans[b][1] else (b, a))
        depths.append(max(depths[a], depths[b]) + 1)
        outer, inner = sorted([spans[a][1], spans[b][1]])
        spans.append((min(spans[a][0], spans[b][0]), inner))
        if part.is_mirrored and 2 * inner < start + stop - 1:
            in_lower_half.add(len(depths) - 1)
            triple = outer, inner, start + stop - 1 - outer
            mark_far(range(len(depths) - 1, len(depths)), outer - spans[-1][0] + 1, [triple])
        return len(depths) - 1

    def tree(terms: list[int]) -> int:
        while len(terms) > 1:
            terms = [*map(add, terms[::2], terms[1::2]), *terms[len(terms) & ~1 :]]
        return terms[0]

    def side(terms: list[int]) -> int:
        ends, first = [spans[term] for term in terms], len(depths)
        if seeks_far and len(terms) > 2 and all(a[1] < b[0] for a, b in pairwise(ends)):
            terms = [tree(terms[::2]), tree(terms[1::2])]
            triples = [(a[1], b[0], c[0]) for a, b, c in zip(ends, ends[1:], ends[2:], strict=False)]
            mark_far(range(first, len(depths)), max(high - low + 1 for low, high in ends), triples)
        return tree(terms)

    def split(terms: list[tuple[int, int]], bits: list[int]) -> None:
        """Each term comes with its bits, as a number. Taking one bit at a time keeps neighbours together."""
        cut = 1 if seeks_far and 1 << len(bits) <= 2 * len(terms) else len(bits) // 2
        for own in filter(None, (bits[:cut], bits[cut:])):
            mask, groups = sum(1 << bit for bit in own), dict[int, list[int]]()
            for term, pattern in terms:
                groups.setdefault(pattern & mask, []).append(term)
            if len(own) > 1:
                split([(tree(group), pattern) for pattern, group in groups.items()], own)
            else:
                at = 2 * part.columns[own[0]]
                sides[at : at + 2] = side(groups[0]), side(groups[mask])

    stop = 0
    for part in parts:
        ones = np.frombuffer(part.ones, bool).reshape(-1, len(part.columns))
        start, stop = stop, stop + len(ones)
        patterns = [int.from_bytes(row, "little") for row in np.packbits(ones, axis=1, bitorder="little")]
        # The bit that changes most often comes first.
        split([*enumerate(patterns, start)], (ones[1:] == ones[:-1]).sum(axis=0).argsort().tolist())
    turns = {
        t: (spans[t][1] // WINDOW, depths[t], tiers.get(t, 0), t in in_lower_half)
        for t in range(q, len(depths))
    }
    order = sorted(turns, key=turns.__getitem__)

    # A sum takes the place of a term that no later step needs.
    last_uses = {term: at for at, step in enumerate(order) for term in pairs[step - q]}
    last_uses |= dict.fromkeys(sides, -1)
    places, free, steps, kinds, n_places = list(range(len(depths))), list[int](), [], [], q
    for at, step in enumerate(order):
        a, b = pairs[step - q]
        free += [places[term] for term in (a, b) if last_uses[term] == at]
        places[step], n_places = (free.pop(), n_places) if free else (n_places, n_places + 1)
        steps.append((places[a], places[b], places[step]))
        kinds.append((tiers.get(step, 0), step in in_lower_half and places[step] == places[b]))
    runs = [(len([*run]), *kind) for kind, run in groupby(kinds)]
    arrays = np.array(steps, np.int32), np.array(places, np.int32)[sides], np.array(runs, np.int32)
    return Sums(*arrays, n_places, max(depths), np.array(margins, np.intp).reshape(-1, 5))
