"""The choice among candidates: the one that should err least on new rows."""

from sepcore._fit.grids.grid import Grid
from sepcore._fit.grids.problem import Candidate
from sepcore._fit.grids.sample import Sample


def choose(candidates: list[Candidate], constant: Grid, rows: Sample) -> Candidate:
    """Of equals the first wins. A doubtful one must do as well on `rows` as the grid with no cuts."""
    fallback = Candidate(constant, constant.errors(rows) / rows.total, wants_margin=False)
    best = min(candidates, key=lambda option: (not option.certain, option.expected_error), default=fallback)
    return best if best.certain or best.grid.errors(rows) <= constant.errors(rows) else fallback
