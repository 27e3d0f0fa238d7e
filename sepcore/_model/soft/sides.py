"""The steps that add up the two sides of each bit, two terms at a time.

Components that agree in half of the bits are added once for all of those bits. So q components take about 2 q
steps, whatever the number of bits.
"""

from __future__ import annotations

from functools import lru_cache
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

# Steps go through the components in order, which suits the cache. Those for so many components are sorted by
# depth, so that the processor finds independent ones.
WINDOW = 64
# Along an axis, two levels are far apart if one in the same sum is at distances with this product from them.
FAR = 6
# A receiver that makes a mixture for each frame uses the same few bit maps again.
KEPT_BIT_MAPS = 8


class Sums(NamedTuple):
    """As in `sepcore_factor`."""

    steps: NDArray[np.int32]
    sides: NDArray[np.int32]
    n_places: int
    n_far: int
    # The most steps that any term passes.
    depth: int
    # For the far steps: levels in order, of which the middle one is added to the same sums as the others.
    between: NDArray[np.intp]

    def for_columns(self, columns: list[int]) -> tuple[object, ...]:
        return *self[:4], np.array(columns, np.int32)


def sums_of(ones: NDArray[np.bool_], along_axis: bool) -> Sums:
    """`ones` is (components, bits)."""
    return _sums(np.packbits(ones, axis=1, bitorder="little").tobytes(), *ones.shape, along_axis)


@lru_cache(KEPT_BIT_MAPS)
def _sums(packed: bytes, q: int, n_bits: int, along_axis: bool) -> Sums:
    # Term q + i is the sum of pairs[i].
    pairs: list[tuple[int, int]] = []
    sides: list[int] = []
    between: list[tuple[int, int, int]] = []
    depths, latest, far = [0] * q, list(range(q)), set[int]()

    def add(a: int, b: int) -> int:
        pairs.append((a, b))
        depths.append(max(depths[a], depths[b]) + 1)
        latest.append(max(latest[a], latest[b]))
        return len(depths) - 1

    def total(terms: list[int]) -> int:
        if along_axis and len(terms) > 2 and max(terms) < q:
            terms = sorted(terms)
            triples = list(zip(terms, terms[1:], terms[2:], strict=False))
            if all((middle - low) * (high - middle) >= FAR for low, middle, high in triples):
                first = len(depths)
                terms = [tree(terms[::2]), tree(terms[1::2])]
                far.update(range(first, len(depths)))
                between.extend(triples)
        return tree(terms)

    def tree(terms: list[int]) -> int:
        while len(terms) > 1:
            terms = [*map(add, terms[::2], terms[1::2]), *terms[len(terms) & ~1 :]]
        return terms[0]

    def split(terms: list[tuple[int, int]], width: int) -> None:
        """Each term comes with its `width` bits, as a number."""
        for shift, bits in (0, width // 2), (width // 2, width - width // 2):
            groups: dict[int, list[int]] = {}
            for term, pattern in terms if bits else ():
                groups.setdefault(pattern >> shift & (1 << bits) - 1, []).append(term)
            if bits == 1:
                sides.extend([total(groups[0]), total(groups[1])])
            elif bits:
                split([(total(group), pattern) for pattern, group in groups.items()], bits)

    size = len(packed) // q
    split([(k, int.from_bytes(packed[k * size : (k + 1) * size], "little")) for k in range(q)], n_bits)
    order = sorted(
        range(q, len(depths)), key=lambda term: (term not in far, latest[term] // WINDOW, depths[term])
    )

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
    found = np.array(steps, np.int32), np.array([places[side] for side in sides], np.int32)
    return Sums(*found, n_places, len(far), max(depths), np.array(between, np.intp).reshape(-1, 3))
