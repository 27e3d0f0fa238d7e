"""The account of the lines that gave no row."""

from __future__ import annotations

import collections
import warnings

import numpy as np
from numpy.typing import ArrayLike

from sepcore._base.text import Note, counted

_LISTED_RUNS = 20


class PassedLines:
    """For each reason, how many lines were passed over, and the first runs of them."""

    def __init__(self) -> None:
        self._counts: dict[str, int] = collections.defaultdict(int)
        self._runs: dict[str, list[list[int]]] = collections.defaultdict(list)

    def add(self, reason: str, lines: ArrayLike) -> None:
        """`lines` are in order, and follow all that were added for this reason."""
        numbers, runs = np.asarray(lines), self._runs[reason]
        self._counts[reason] += len(numbers)
        for line in map(int, numbers if len(runs) <= _LISTED_RUNS else ()):
            if runs and runs[-1][1] == line - 1:
                runs[-1][1] = line
            else:
                runs.append([line, line])

    def report(self, name: str, noun: str) -> None:
        for reason, runs in sorted(self._runs.items(), key=lambda item: item[1]):
            if count := self._counts[reason]:
                places = [f"{first}-{last}" if last > first else str(first) for first, last in runs]
                place = ", ".join(places[:_LISTED_RUNS]) + " and later" * (len(runs) > _LISTED_RUNS)
                where = f"{name}, {noun}{'s' * (count > 1)} {place}"
                warnings.warn(f"{where}: {reason}; {counted(count, noun)} passed over", Note, stacklevel=1)
