"""The steps that add up the two sides of each bit, two terms at a time.

Components that agree in some of the bits are added once for all of those bits. So q components take 2 q or
3 q steps, whatever the number of bits.

A *far* step need only keep its larger term, if the gain is enough. Along an axis, a level's score tops the
lesser of two around it by the gain times a *margin*, the product of its distances to them. That gives two
kinds. Only two neighbours matter in a side, so steps among its even or its odd terms are far. And on a
mirrored axis, where rows are reflected into the upper half, steps within the lower half are far.
"""

from __future__ import annotations

from array import array
from functools import lru_cache
from itertools import groupby, pairwise
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from sepcore._base.checks import FloatArray
from sepcore._kernels.soft import PLACE_BYTES

# Steps go through the components in order, which suits the cache. Those for so many components are sorted by
# depth, so that the processor finds independent ones.
WINDOW = 64
# The share of a side, or of a step's sum, that far steps may drop.
FAR_ERROR = 2e-5
# Far steps come in tiers 1 and 2, by their margins in levels. With less, too few rows would have the gain.
TIER_MARGINS = 3, 6
# A receiver that makes a mixture for each frame uses the same few bit maps again.
KEPT_BIT_MAPS = 8
Ints = NDArray[Any]


class Part(NamedTuple):
    """A whole mixture or an axis: its (components, columns) booleans as bytes, and the result's columns."""

    ones: bytes
    columns: tuple[int, ...]
    is_mirrored: bool = False


class Sums(NamedTuple):
    """As in `sepcore_stage`."""

    steps: Ints
    sides: Ints
    runs: Ints
    n_places: int
    # The most steps that any term passes.
    depth: int
    # What far steps rely on: a tier, the most levels in a term that is dropped, and the levels of a margin.
    margins: Ints

    def far_gains(self, levels: FloatArray) -> list[float]:
        """The gain that each tier needs. `levels` has the rows (peak, place) of all parts."""
        tiers, most, three = self.margins[:, 0], self.margins[:, 1], levels[self.margins[:, 2:], 1]
        gains = (np.log2(most / FAR_ERROR) - levels[:, 0].min()) / np.diff(three).prod(axis=1)
        return [gains[tiers == tier].max(initial=0) for tier in (1, 2)]


@lru_cache(KEPT_BIT_MAPS)
def by_pattern(part: Part) -> Ints | None:
    """The components in the order of maxima.h, if there is one for each pattern of two bits or more."""
    ones, n_bits = np.frombuffer(part.ones, bool).reshape(-1, len(part.columns)), len(part.columns)
    if n_bits < 2 or len(ones) != 1 << n_bits:
        return None
    patterns = ones @ (1 << np.arange(n_bits, dtype=np.int32))
    return patterns.argsort() if np.bincount(patterns).max() == 1 else None


@lru_cache(KEPT_BIT_MAPS)
def sums_of(parts: tuple[Part, ...], seeks_far: bool = False) -> Sums:
    """For far steps, the parts are axes."""
    q = sum(len(part.ones) // len(part.columns) for part in parts)
    # Term q + i is the sum of pairs[i]. A term spans the components from its low to its high. There may be
    # 200,000 terms, for which Python's own lists would take 100 MB.
    pairs, depths, lows, highs = array("i"), array("i", [0]) * q, array("i", range(q)), array("i", range(q))
    sides, margins = [0] * sum(2 * len(part.columns) for part in parts), list[tuple[int, ...]]()
    tiers, in_lower_half = dict[int, int](), set[int]()

    def mark_far(steps: range, most: int, triples: list[tuple[int, int, int]]) -> None:
        tier = sum(min((b - a) * (c - b) for a, b, c in triples) >= least for least in TIER_MARGINS)
        tiers.update({step: max(tier, tiers.get(step, 0)) for step in steps})
        margins.extend((tier, most, *triple) for triple in triples if tier)

    def add(a: int, b: int) -> int:
        (a, b), term = (a, b) if highs[a] < highs[b] else (b, a), len(depths)
        pairs.extend((a, b))
        depths.append(max(depths[a], depths[b]) + 1)
        lows.append(min(lows[a], lows[b]))
        highs.append(highs[b])
        if part.is_mirrored and 2 * highs[b] < start + stop - 1:
            in_lower_half.add(term)
            triple = highs[a], highs[b], start + stop - 1 - highs[a]
            mark_far(range(term, term + 1), highs[a] - lows[a] + 1, [triple])
        return term

    def tree(terms: list[int]) -> int:
        while len(terms) > 1:
            terms = [*map(add, terms[::2], terms[1::2]), *terms[len(terms) & ~1 :]]
        return terms[0]

    def side(terms: list[int]) -> int:
        if seeks_far and len(terms) > 2 and all(highs[a] < lows[b] for a, b in pairwise(terms)):
            triples = [(highs[a], lows[b], lows[c]) for (a, b), (_, c) in pairwise(pairwise(terms))]
            first, most = len(depths), max(highs[term] - lows[term] + 1 for term in terms)
            terms = [tree(terms[::2]), tree(terms[1::2])]
            mark_far(range(first, len(depths)), most, triples)
        return tree(terms)

    def split(terms: list[tuple[int, int]], bits: list[int]) -> None:
        """Each term comes with its bits, as a number. Taking one bit at a time keeps neighbours together."""
        cut = 1 if seeks_far and 1 << len(bits) <= 2 * len(terms) else len(bits) // 2
        for own in filter(None, (bits[:cut], bits[cut:])):
            mask, groups = sum(1 << bit for bit in own), dict[int, list[int]]()
            for term, pattern in terms:
                groups.setdefault(pattern & mask, []).append(term)
            if len(own) > 1:
                pending.append(([(tree(group), pattern) for pattern, group in groups.items()], own))
            else:
                at = 2 * part.columns[own[0]]
                sides[at : at + 2] = side(groups[0]), side(groups[mask])

    stop = 0
    for part in parts:
        ones = np.frombuffer(part.ones, bool).reshape(-1, len(part.columns))
        start, stop = stop, stop + len(ones)
        patterns = [int.from_bytes(row, "little") for row in np.packbits(ones, axis=1, bitorder="little")]
        # The bit that changes most often comes first.
        pending = [([*enumerate(patterns, start)], (ones[1:] == ones[:-1]).sum(axis=0).argsort().tolist())]
        while pending:
            split(*pending.pop())
    kinds = np.zeros((2, len(depths)), np.int32)
    kinds[0, [*tiers]], kinds[1, [*in_lower_half]] = [*tiers.values()], True
    order = np.lexsort(np.vstack([kinds[::-1], depths, np.array(highs) // WINDOW])[:, q:])
    steps, places, n_places = _placed(np.array(pairs, np.int32).reshape(-1, 2)[order], order + q, sides, q)
    # In the lower half the second term is the larger, and it may be where the sum belongs.
    tier, is_in_place = kinds[:, order + q] * [np.ones(len(steps), bool), steps[:, 1] == steps[:, 2]]
    runs = [(len([*run]), kind // 2, kind % 2) for kind, run in groupby((2 * tier + is_in_place).tolist())]
    found = steps * PLACE_BYTES, places[sides] * PLACE_BYTES, np.array(runs, np.int32)
    return Sums(*found, n_places, max(depths), np.array(margins, np.intp).reshape(-1, 5))


def _placed(pairs: Ints, sums: Ints, kept: list[int], q: int) -> tuple[Ints, Ints, int]:
    """Steps as places, and each term's place. A sum takes the place of a term that no later step needs."""
    last_uses, places, free, n_places = np.zeros(q + len(sums), int), array("i", range(q + len(sums))), [], q
    np.maximum.at(last_uses, pairs, np.arange(len(sums))[:, None])
    last_uses[kept] = -1
    is_last = last_uses[pairs] == np.arange(len(sums))[:, None]
    for term, ends in zip(sums, np.where(is_last, pairs, -1), strict=True):
        free += [places[end] for end in ends.tolist() if end >= 0]
        places[term], n_places = (free.pop(), n_places) if free else (n_places, n_places + 1)
    return np.array(places)[np.column_stack([pairs, sums])], np.array(places), n_places
