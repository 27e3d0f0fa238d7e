"""Plans how the kernels evaluate a stage: how many units, in which type, and what stands in for the rest.

A row evaluates only a *window* of units around it. At *order* 0 the units beyond count as 0 or 1, so the
window must reach to where they are saturated. At a higher order they are summed ahead of time, as a power
series in the window's last unit, and the window shrinks by about a factor of order + 1. Where knots are
crowded a row moves on to a wider window, so that a cluster costs little to rows far from it. A few classes
with one interval each need no window at all: each output is a *bump* with a closed form.

The plans depend on the model alone, and a row's window on the row alone. docs/guarantees.md bounds the error.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from sepcore._base.checks import FLOAT32, FLOAT64, FloatArray
from sepcore._kernels.backend import backend
from sepcore._kernels.codebook import Codebook
from sepcore._kernels.mixer import Mixer, link_places
from sepcore._kernels.mode import in_default_mode
from sepcore._kernels.network import Evaluator
from sepcore._kernels.window import Window, least_width, midpoints
from sepcore._model.partition import Partition
from sepcore._model.stage_bounds import (
    LEAST_REACH,
    SATURATION,
    WIDEST_SPAN,
    axis_saturation,
    reach,
    widest_in_float32,
)
from sepcore._model.theorems import Stage
from sepcore._model.window_tables import PART_BYTES, Sharing, bumps, columns, far_series, shared_exponential

# A table that is any larger would cost more in cache misses than it saves.
_TABLE_BYTES = 2**22
# Bumps fill whole vectors of this many outputs. With fewer a window is as fast, and `predict` is faster.
_FEWEST_BUMPS = 8
# A bucket table finds a window's start in the time of so many comparisons.
_MOST_COMPARISONS = 11
# `mix_columns` takes at most so many outputs. Shuffles are too slow for a longer table of starts.
_MOST_COLUMNS, _SHUFFLED_BYTES = 8, 128
# A window of all knots is tried if their arguments span at most this. Beyond it the shared exponential's
# argument would lose digits for nothing, and in float32 the far units could be subnormal.
_SHORT_SPAN = 64
# The widths that are tried below the widest window's. Rows far from a cluster take one of the first few.
_NARROWER_WIDTHS = (2, 4, 8, 16, *(4**i for i in range(3, 12)))

# Rough costs, in cycles a row. They decide only which of several correct plans is taken.
_UNIT_COST = {FLOAT64: 3.3, FLOAT32: 1.6}
_EXPONENTIAL_COST, _SHARING_UNIT_COST = {FLOAT64: 3.3, FLOAT32: 1.2}, {FLOAT64: 1.5, FLOAT32: 0.7}
# Of loading a unit's ratio for each row.
_GATHERING_COST = {FLOAT64: 0.4, FLOAT32: 0.55}
_BUMP_COST = {FLOAT64: 1.4, FLOAT32: 0.6}
_SCATTER_COST, _SERIES_COST = 2.3, 5.0
# Of multiplying a row of outputs by a number, or of clearing it: a fixed part, and one for each byte. A row
# shorter than a part has a higher fixed one.
_TERM_COST, _SHORT_TERM_COST, _BYTE_COST = 1.5, 2.5, 0.035
# Of a product by columns, for each byte that it gives a row: with one start, with a part's worth, and for
# each vector of a longer table. The baseline set loads each lane instead, at the cost of so many vectors.
_FIXED_COST, _PART_COST, _SHUFFLE_COST = 0.02, 0.035, 0.065
_VECTOR_BYTES, _LANE_BY_LANE = {"avx2": 32, "avx512": 64}, 4
# Of finding a window's start by one comparison, or in a flat index.
_STEP_COST = 0.4
# Sorting a block's rows among windows has a cost. So a narrower window must save its rows so many cycles,
# and take this share of the line between the outer knots, in stretches of at least so many reaches.
_LEAST_SAVING, _LEAST_SHARE, _SHORTEST_STRETCH = 35, 0.25, 8
# Beside a window of this cost the sorting hardly shows, so any share will do.
_HIGH_COST = 130


class _Plan(NamedTuple):
    cost: float
    # 0 stands for bumps.
    width: int
    order: int = 0
    dtype: np.dtype[Any] = FLOAT64
    # Whether one-hot weights go to their outputs one by one, rather than multiply rows of the identity.
    scatters: bool = False
    # Whether the units share one exponential.
    shares: bool = False
    # Whether the codes are mixed with a row in each lane, rather than an output.
    by_columns: bool = False
    # Whether a row finds its window by comparisons, rather than in a bucket table.
    compares: bool = False


@in_default_mode
def compile_network(
    partition: Partition, axes: Sequence[Stage], output: Stage, book: Codebook | None, dtype: np.dtype[Any]
) -> Evaluator:
    """The kernels' tables for outputs of `dtype`."""
    axis_windows = []
    for axis, stage in enumerate(axes):
        # A sigmoid's slope is at most scale / 4, the flat index is divided by √n, and n axes' errors add up.
        gain = math.prod(partition.shape[axis + 1 :]) * output.scale / 4 * math.sqrt(len(axes))
        saturation = axis_saturation(dtype, gain)
        # An axis's first step is zero, which leaves the inner boundaries.
        axis_windows.append(_Planner(stage.slabs.boundaries[1:-1], stage.scale, saturation).narrowest())
    output_window = _OutputPlanner(output, len(axes), book, dtype).narrowest()
    limits = np.array([edges[[0, -1]] for edges in partition.boundaries])
    if not axes:
        # Two layers fade to the zero vector, which is no class's code, within the first boundary's margin.
        limits[0, 0] = float(limits[0, 0]) + output.slabs.margin
    cells = (partition.projections, partition.boundaries, limits, output.slabs.targets)
    return Evaluator(*cells, axis_windows, output_window, backend())


class _Planner:
    """For an axis, whose units are only added up. The strides magnify their rounding, so they are doubles."""

    most_order = 0
    # Whether the first knot has the zero code below it, and whether the knots are -1/2, 1/2, 3/2, ...
    starts_at_zero = is_flat_index = False

    def __init__(self, knots: FloatArray, scale: float, saturation: float) -> None:
        # With no knots there is one at +inf, whose unit is always 0.
        self.knots = knots if len(knots) else np.array([math.inf])
        self.scale, self.saturation = scale, saturation

    def narrowest(self) -> Window:
        """The first window that a row tries, which leads to the wider ones."""
        return self.chain(*self.choose())

    def plan(self, width: int, order: int) -> _Plan:
        return _Plan(width * _UNIT_COST[FLOAT64], width)

    def tables(self, plan: _Plan, widest: int) -> tuple[Sharing | None, Mixer | None]:
        return None, None

    def choose(self) -> tuple[list[_Plan], list[FloatArray]]:
        """The windows, narrowest first, and for all but the last the zones that it passes on."""
        widest = self._wide_enough(0)
        # A window that never moves looks nothing up, which can outweigh a few more units.
        if (float(self.knots[-1]) - float(self.knots[0])) * self.scale <= _SHORT_SPAN:
            widest = min(widest, self.plan(len(self.knots), 0), key=lambda plan: plan.cost)
        for order in range(1, self.most_order + 1):
            # No window with a series has fewer than three units.
            if len(self.knots) <= 3 or self.plan(3, order).cost >= widest.cost:
                break
            widest = min(widest, self._wide_enough(order), key=lambda plan: plan.cost)
        plans: list[_Plan] = []
        zones: list[FloatArray] = []
        for plan in self._cheaper_plans(widest):
            crowded = self._crowded_zones(plan)
            if not len(crowded):
                widest = plan
                break
            share = self._share_outside(crowded)
            # A costly stage keeps its first window for the rows beyond all knots, unless it is very large.
            for_outside = not plans and self.knots.nbytes <= _TABLE_BYTES
            if share >= _LEAST_SHARE or (widest.cost > _HIGH_COST and (share > 0 or for_outside)):
                plans.append(plan)
                zones.append(crowded)
        n_comparisons = (len(self.knots) - widest.width) * (1 if widest.shares else widest.width)
        compares = not zones and not self.is_flat_index and n_comparisons <= _MOST_COMPARISONS
        return [*plans, widest._replace(compares=compares)], zones

    def chain(self, plans: list[_Plan], zones: list[FloatArray]) -> Window:
        # Window i is needed in bounds[i], and passes bounds[i + 1] on.
        bounds = [np.array([-math.inf]), *zones, np.empty(0)]

        def window(i: int) -> Window:
            plan = plans[i]
            wider = window(i + 1) if i < len(zones) else None
            # The kernels find the starts for a flat index by arithmetic.
            knots, cuts, starts = None, np.empty(0), None
            if not self.is_flat_index:
                knots, cuts = self.knots, midpoints(*self._handovers(plan), self._reach(plan.order))
            if zones:
                cuts, starts = _pieces(cuts, crowded=bounds[i + 1], needed=bounds[i])
            sharing, mixer = self.tables(plan, plans[-1].width)
            units = (knots, len(self.knots), self.scale, plan.width, plan.dtype, self.starts_at_zero, sharing)
            return Window(*units, cuts, plan.compares, starts, wider, mixer, backend())

        return window(0)

    def _reach(self, order: int) -> float:
        return reach(self.saturation, order) / self.scale if self.scale else math.inf

    def _wide_enough(self, order: int) -> _Plan:
        # A series needs a unit that is out of reach on either side.
        width = least_width(self.knots, self._reach(order)) + (2 if order else 0)
        return self.plan(width, order) if width < len(self.knots) else self.plan(len(self.knots), 0)

    def _cheaper_plans(self, widest: _Plan) -> list[_Plan]:
        # A flat index has no clusters, and never lies beyond its knots.
        widths = [width for width in _NARROWER_WIDTHS if width < widest.width and not self.is_flat_index]
        # A window of four has no room for the two units of a series.
        plans = [self.plan(width, min(self.most_order, width // 4) if width > 4 else 0) for width in widths]
        return [plan for plan in plans if plan.cost + max(plan.cost, _LEAST_SAVING) <= widest.cost]

    def _handovers(self, plan: _Plan) -> tuple[FloatArray, FloatArray]:
        """For each step of the window, the knot below that must be out of reach, and the knot above."""
        guard, n_steps = int(plan.order > 0), len(self.knots) - plan.width
        return self.knots[guard:][:n_steps], self.knots[plan.width - guard :][:n_steps]

    def _crowded_zones(self, plan: _Plan) -> FloatArray:
        """The starts and ends, in turn, of the stretches where both knots of a handover are within reach."""
        lower, upper = self._handovers(plan)
        distance = self._reach(plan.order)
        with np.errstate(over="ignore", under="ignore"):
            crowded = (upper - lower) / 2 < distance
            if not crowded.all():
                lower, upper = lower[crowded], upper[crowded]
            apart = np.flatnonzero(upper[1:] - lower[:-1] > (2 + _SHORTEST_STRETCH) * distance)
            starts = np.nextafter(np.append(upper[:1], upper[apart + 1]) - distance, -math.inf)
            ends = np.nextafter(np.append(lower[apart], lower[-1:]) + distance, math.inf)
        return np.column_stack([starts, ends]).ravel()

    def _share_outside(self, zones: FloatArray) -> float:
        """How much of the line between the outer knots lies in none of the zones."""
        first, last = self.knots[[0, -1]]
        with np.errstate(under="ignore"):
            # Halved, so that no length overflows.
            lengths = np.diff(np.clip(np.r_[first, zones, last], first, last) / 2)
            return float(lengths[::2].sum() / lengths.sum()) if lengths.any() else 0.0


def _pieces(
    cuts: FloatArray, crowded: FloatArray, needed: FloatArray
) -> tuple[FloatArray, NDArray[np.int32]]:
    """The cuts and starts of a window that steps at `cuts`, is `needed` in some zones and passes others on.

    Cuts that no row needs are dropped: they would only slow the search for the others.
    """
    edges = np.unique(np.concatenate([cuts, crowded, needed]))
    edges = edges[(needed.searchsorted(edges, "right") % 2 == 1) & (edges < math.inf)]
    starts = np.where(crowded.searchsorted(edges, "right") % 2, -1, cuts.searchsorted(edges, "right"))
    changes = np.flatnonzero(np.diff(starts)) + 1
    return edges[changes], starts[np.append(0, changes)].astype(np.int32)


class _OutputPlanner(_Planner):
    """For the output stage. Place i lies between knots i - 1 and i, and has the class `targets[i]`."""

    def __init__(self, stage: Stage, n_axes: int, book: Codebook | None, dtype: np.dtype[Any]) -> None:
        slabs = stage.slabs
        knots, scale = slabs.boundaries[:-1], stage.scale
        if n_axes:
            # The kernel adds the axes' outputs without dividing by √n, so that the knots are exact.
            knots, scale = np.arange(len(knots), dtype=np.float64) - 0.5, scale / math.sqrt(n_axes)
        self.starts_at_zero, self.is_flat_index = math.isfinite(knots[0]), n_axes > 0
        super().__init__(knots if self.starts_at_zero else knots[1:], scale, SATURATION[dtype])
        # A place with the zero code, or after a knot at +inf, never gets weight: any class will do.
        n_spare = len(self.knots) + 1 - len(slabs.targets)
        self.targets = np.concatenate([slabs.targets[:n_spare], slabs.targets])
        self.places: NDArray[np.int32] | None = None
        self.codes, self.n_outputs, self.book, self.dtype = slabs.codes, slabs.n_outputs, book, dtype
        needs_large_copy = self.codes is not None and self.codes.nbytes > _TABLE_BYTES
        self.widest_in_float32 = widest_in_float32(slabs) if dtype == FLOAT32 and not needs_large_copy else 0
        affordable = _TABLE_BYTES // (2 * len(self.knots) * self.n_outputs * FLOAT64.itemsize)
        while self.most_order < affordable and reach(self.saturation, self.most_order + 1) >= LEAST_REACH:
            self.most_order += 1

    def narrowest(self) -> Window:
        plans, zones = self.choose()
        return self._bumps(plans[-1].cost) or self.chain(plans, zones)

    def plan(self, width: int, order: int) -> _Plan:
        dtype = self._arithmetic(width)
        can_share = self._can_share(width, dtype)
        apart = width * _UNIT_COST[dtype]
        together = _EXPONENTIAL_COST[dtype] + width * _SHARING_UNIT_COST[dtype]
        if not self.is_flat_index and 1 < width < len(self.knots):
            together += width * _GATHERING_COST[dtype]
        shares = together < apart and can_share
        row_bytes = self.n_outputs * dtype.itemsize
        term = (_TERM_COST if row_bytes >= PART_BYTES else _SHORT_TERM_COST) + _BYTE_COST * row_bytes
        n_terms = width - 1 if order else width + 1
        scattering = n_terms * _SCATTER_COST + (0 if order else term) if self.codes is None else math.inf
        near, scatters = min(scattering, n_terms * term), scattering < n_terms * term
        far = _SERIES_COST + 2 * order * term if order else 0
        plan = _Plan((together if shares else apart) + near + far, width, order, dtype, scatters, shares)
        if not order and (cost := self._cost_by_columns(width, dtype, can_share)) < plan.cost:
            plan = _Plan(cost, width, 0, dtype, False, can_share, by_columns=True)
        n_steps = min(len(self.knots) - width, 2 if self.is_flat_index else _MOST_COMPARISONS)
        return plan._replace(cost=plan.cost + n_steps * _STEP_COST)

    def tables(self, plan: _Plan, widest: int) -> tuple[Sharing | None, Mixer | None]:
        sharing = series = table = None
        if plan.shares:
            knots = self.knots[: plan.width] if self.is_flat_index else self.knots
            sharing = shared_exponential(knots, self.scale, plan.width, plan.dtype)
        if plan.order:
            series = far_series(
                self.knots, self.scale, self._place_codes(), plan.width, plan.order, plan.dtype
            )
        if plan.by_columns:
            table = columns(self._place_codes(), sharing.ratios if sharing else None, plan.width, plan.dtype)
        codes = np.eye(self.n_outputs) if self.codes is None and not plan.scatters else self.codes
        return sharing, self._mixer(plan, widest, codes, series, None, table)

    def _cost_by_columns(self, width: int, dtype: np.dtype[Any], shares: bool) -> float:
        table_bytes = (len(self.knots) - width + 1) * dtype.itemsize
        if self.n_outputs > _MOST_COLUMNS or table_bytes > _SHUFFLED_BYTES:
            return math.inf
        reached = _VECTOR_BYTES.get(backend())
        per_byte = _SHUFFLE_COST * (math.ceil(table_bytes / reached) if reached else _LANE_BY_LANE)
        if shares and (width == len(self.knots) or (reached and table_bytes <= PART_BYTES)):
            per_byte = _FIXED_COST if width == len(self.knots) else _PART_COST
        # Each part of a row's outputs is a pass, which forms the weights again.
        row_bytes = self.n_outputs * dtype.itemsize
        n_passes, per_pass = math.ceil(row_bytes / PART_BYTES), min(row_bytes, PART_BYTES)
        mixing = n_passes * (width + 2) * per_pass * per_byte
        if not shares:
            return width * _UNIT_COST[dtype] + mixing
        per_unit = _SHARING_UNIT_COST[dtype] / 2 + dtype.itemsize * per_byte
        return _EXPONENTIAL_COST[dtype] + n_passes * width * per_unit + mixing

    def _arithmetic(self, width: int) -> np.dtype[Any]:
        return FLOAT32 if width <= self.widest_in_float32 else FLOAT64

    def _can_share(self, width: int, dtype: np.dtype[Any]) -> bool:
        n_starts = 1 if self.is_flat_index else len(self.knots) - width + 1
        if n_starts * width * dtype.itemsize > _TABLE_BYTES:
            return False
        with np.errstate(all="ignore"):
            spans = self.knots[width - 1 :][:n_starts] - self.knots[:n_starts]
            return bool(spans.max() * self.scale <= WIDEST_SPAN[dtype])

    def _place_codes(self) -> FloatArray:
        if self.codes is None:
            codes = 1.0 * (self.targets[:, None] == np.arange(self.n_outputs))
        else:
            codes = self.codes[self.targets]
        codes[: int(self.starts_at_zero)] = 0
        return codes

    def _bumps(self, cost_to_beat: float) -> Window | None:
        k, first = len(self.knots), int(self.starts_at_zero)
        if (
            self.codes is not None
            or self.n_outputs < max(k + 1 - first, _FEWEST_BUMPS)
            or k < _FEWEST_BUMPS - 1
        ):
            return None
        # A bump is rounded no more often than the output of a window of two.
        dtype = self._arithmetic(2)
        plan = _Plan(_EXPONENTIAL_COST[FLOAT64] + self.n_outputs * _BUMP_COST[dtype], 0, 0, dtype)
        if plan.cost > cost_to_beat or not self._can_share(k, dtype):
            return None
        classes = np.append(np.full(first, -1, np.int32), self.targets[first:])
        if len(np.unique(classes)) < len(classes):
            return None
        sharing, table = bumps(self.knots, self.scale, classes, self.n_outputs)
        mixer = self._mixer(plan, 0, None, None, table, None)
        units = (None, k, self.scale, 0, dtype, False, sharing)
        return Window(*units, self.knots, False, None, None, mixer, backend())

    def _mixer(
        self,
        plan: _Plan,
        widest: int,
        codes: FloatArray | None,
        series: FloatArray | None,
        bumps: FloatArray | None,
        columns: FloatArray | None,
    ) -> Mixer:
        if self.places is None:
            self.places = link_places(self.targets, widest)
        repeats = bool((self.places[1 + self.starts_at_zero :, 1] <= plan.width).any())
        shape = (self.places, repeats, self.n_outputs, plan.width, plan.dtype, self.dtype)
        return Mixer(*shape, codes, series, bumps, columns, self.book, backend())
