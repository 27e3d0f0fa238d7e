"""Shrinking an estimated change towards none, by as much of it as chance explains."""

from __future__ import annotations

import math


def by_chance(n_parameters: float, deviations: float = 2.0) -> float:
    """A chi-squared statistic that chance seldom exceeds: about `deviations` standard deviations up."""
    return n_parameters + deviations * (math.sqrt(2 * n_parameters) + deviations / 2)


def share_kept(statistic: float, chance: float) -> float:
    """Breiman's non-negative garrote: none of a change that chance explains, nearly all of a plain one."""
    return 1 - chance / statistic if statistic > chance else 0.0
