"""The steps that add up the two sides of each bit, two terms at a time.

Components that agree in some of the bits are added once for all of those bits. So q components take 2 q or
3 q steps, whatever the number of bits.

Along an axis, scores rise to a top and then fall, so the largest two terms of a side are neighbours. Any
other lies under the next one inwards by the gain times the product of that one's distances to its two
neighbours. If this is much, a *far* step, between two even or two odd terms, need only keep the larger.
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
# The share of a side that its far steps may drop.
FAR_ERROR = 2e-5
# A receiver that makes a mixture for each frame uses the same few bit maps again.
KEPT_BIT_MAPS = 8


class Sums(NamedTuple):
    """As in `sepcore_factor`."""

    steps: NDArray[np.int32]
    sides: NDArray[np.int32]
    n_places: int
    # The most steps that any term passes.
    depth: int
    # The steps come in runs: a count, and the bit for which they are far, or else -1.
    runs: NDArray[np.intp]
    # For each three successive terms of a side with far steps: the bit, the most levels in a term, and a
    # level of each.
    triples: NDArray[np.intp]

    def for_kernel(self, levels: FloatArray | None = None) -> tuple[object, ...]:
        """With the gain from which each run need only keep its larger terms."""
        gains = np.r_[np.zeros(len(self.sides) // 2), np.inf]
        if levels is not None:
            depths = np.log2(self.triples[:, 1] / FAR_ERROR) - levels[:, 0].min()
            np.maximum.at(
                gains, self.triples[:, 0], depths / np.diff(levels[self.triples[:, 2:], 1]).prod(axis=1)
            )
        return *self[:3], np.column_stack([self.runs[:, 0], gains[self.runs[:, 1]]])


def sums_of(ones: NDArray[np.bool_], seeks_far: bool = False) -> Sums:
    """`ones` is (components, bits). For far steps, the components are an axis's levels."""
    return _sums(ones.tobytes(), *ones.shape, seeks_far)


@lru_cache(KEPT_BIT_MAPS)
def _sums(given: bytes, q: int, n_bits: int, seeks_far: bool) -> Sums:
    ones = np.frombuffer(given, bool).reshape(q, n_bits)
    # Term q + i is the sum of pairs[i]. A term's span is its first and its last component.
    pairs: list[tuple[int, int]] = []
    triples: list[tuple[int, ...]] = []
    sides, depths, spans, far = [0] * 2 * n_bits, [0] * q, [(k, k) for k in range(q)], dict[int, int]()

    def add(a: int, b: int) -> int:
        pairs.append((a, b))
        depths.append(max(depths[a], depths[b]) + 1)
        spans.append((min(spans[a][0], spans[b][0]), max(spans[a][1], spans[b][1])))
        return len(depths) - 1

    def tree(terms: list[int]) -> int:
        while len(terms) > 1:
            terms = [*map(add, terms[::2], terms[1::2]), *terms[len(terms) & ~1 :]]
        return terms[0]

    def add_side(side: int, terms: list[int]) -> None:
        ends, first = [spans[term] for term in terms], len(depths)
        if seeks_far and len(terms) > 2 and all(a[1] < b[0] for a, b in pairwise(ends)):
            terms, most = [tree(terms[::2]), tree(terms[1::2])], max(high - low + 1 for low, high in ends)
            far.update(dict.fromkeys(range(first, len(depths)), side // 2))
            triples.extend(
                (side // 2, most, a[1], b[0], c[0]) for a, b, c in zip(ends, ends[1:], ends[2:], strict=False)
            )
        sides[side] = tree(terms)

    def split(terms: list[tuple[int, int]], bits: list[int]) -> None:
        """Each term comes with its bits, as a number. Taking one bit at a time keeps neighbours together."""
        cut = 1 if seeks_far and 1 << n_bits <= 2 * q else len(bits) // 2
        for own in filter(None, (bits[:cut], bits[cut:])):
            mask, groups = sum(1 << bit for bit in own), dict[int, list[int]]()
            for term, pattern in terms:
                groups.setdefault(pattern & mask, []).append(term)
            if len(own) > 1:
                split([(tree(group), pattern) for pattern, group in groups.items()], own)
            else:
                add_side(2 * own[0], groups[0])
                add_side(2 * own[0] + 1, groups[mask])

    patterns = [int.from_bytes(row, "little") for row in np.packbits(ones, axis=1, bitorder="little")]
    # The bit that changes most often comes first.
    split(list(enumerate(patterns)), (ones[1:] == ones[:-1]).sum(axis=0).argsort(kind="stable").tolist())

    # Far steps stay together. Only a side's last step uses their sums, and that comes after all of them.
    def turn(step: int) -> tuple[int, ...]:
        phase = 1 if step in far else 2 * any(term in far for term in pairs[step - q])
        return phase, far.get(step, 0), spans[step][1] // WINDOW, depths[step]

    order = sorted(range(q, len(depths)), key=turn)

    # A sum takes the place of a term that no later step needs.
    last_uses = {term: at for at, step in enumerate(order) for term in pairs[step - q]} | dict.fromkeys(
        sides, -1
    )
    places, free, steps, n_places = list(range(len(depths))), list[int](), [], q
    for at, step in enumerate(order):
        a, b = pairs[step - q]
        free += [places[term] for term in (a, b) if last_uses[term] == at]
        places[step], n_places = (free.pop(), n_places) if free else (n_places, n_places + 1)
        steps.append((places[a], places[b], places[step]))
    return Sums(
        np.array(steps, np.int32),
        np.array([places[side] for side in sides], np.int32),
        n_places,
        max(depths),
        np.array(
            [(len([*run]), bit) for bit, run in groupby(far.get(step, -1) for step in order)], np.intp
        ).reshape(-1, 2),
        np.array(triples, np.intp).reshape(-1, 5),
    )
