"""A direction along which every class has an interval to itself.

Once the order of the classes is fixed, that is a convex problem. The order is found by backtracking: classes
are put in one at a time, and a partial order that no direction gives is dropped with all that extend it.
"""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np
from numpy.typing import NDArray

from sepcore._base.checks import FloatArray
from sepcore._fit.common.grids.coordinates import Standardiser
from sepcore._fit.common.grids.sample import Sample, group_means
from sepcore._fit.common.margins.widest import widest_direction

# Orders to try, beyond ten for each class. The problem is hard in general, so the search needs an end.
_MOST_ORDERS = 500


def find_direction(points: FloatArray, numbers: NDArray[np.intc]) -> FloatArray:
    given = Sample(points, numbers, np.ones(len(points)), int(numbers.max()) + 1)
    if given.n_classes == 1:
        return np.eye(1, given.n_features)[0]
    standardiser = Standardiser.of(given)
    sample = standardiser.apply(given)
    means = group_means(numbers, sample.n_classes, sample.weights, sample.points)
    guess = _discriminant(sample, means)
    # The discriminant's own order is nearly always right, and takes one step to confirm.
    order = np.argsort(means @ guess).tolist()
    direction = _widest(sample, order, guess)
    if direction is None:
        direction = _backtrack(sample, means, order, guess)
    direction = direction * standardiser.metric()
    return direction / np.hypot.reduce(direction, initial=0)


def _discriminant(sample: Sample, means: FloatArray) -> FloatArray:
    """Fisher's first: after whitening, the direction in which the class means spread the most."""
    centre = sample.points.mean(axis=0)
    _, spreads, axes = np.linalg.svd(sample.points - centre, full_matrices=False)
    kept = spreads > 1e-12 * spreads[0]
    if not kept.any():
        return axes[0]
    whitening = axes[kept].T / spreads[kept]
    between = (means - centre) @ whitening * np.sqrt(sample.class_weights)[:, None]
    return whitening @ np.linalg.svd(between, full_matrices=False)[2][0]


def _widest(sample: Sample, order: list[int], guess: FloatArray) -> FloatArray | None:
    """The direction with the widest gaps that puts these classes in this order, if there is one."""
    rank = np.full(sample.n_classes, -1, np.intp)
    rank[order] = np.arange(len(order))
    rows = rank[sample.labels] >= 0
    bands, below = rank[sample.labels[rows]], np.arange(len(order) - 1)
    return widest_direction(guess, sample.points[rows], bands, below, np.ones(sample.n_features))


def _insertions(order: list[int], new: int, centres: FloatArray) -> Iterator[list[int]]:
    """Every place for a new class, starting from where the present direction would put it."""
    likeliest = int((centres[order] < centres[new]).sum())
    for place in sorted(range(len(order) + 1), key=lambda place: abs(place - likeliest)):
        yield [*order[:place], new, *order[place:]]


def _backtrack(sample: Sample, means: FloatArray, classes: list[int], direction: FloatArray) -> FloatArray:
    # An order and its reverse are the same, so the first two classes need only one.
    pending: list[Iterator[list[int]]] = [iter([classes[:2]])]
    most = _MOST_ORDERS + 10 * len(classes)
    for _ in range(most):
        while (order := next(pending[-1], None)) is None:
            pending.pop()
            if not pending:
                raise ValueError("the classes do not lie in one interval each along any direction")
        if (found := _widest(sample, order, direction)) is not None:
            if len(order) == len(classes):
                return found
            direction = found
            pending.append(_insertions(order, classes[len(order)], means @ direction))
    raise ValueError(
        f"found no direction along which the classes lie in one interval each, in {most:,} orders of them; "
        "if you know one, pass it as projection"
    )
