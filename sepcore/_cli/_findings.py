"""What a table says about a partition, in words."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING

import numpy as np

from sepcore._base.text import counted, label_text, printable, shortened

if TYPE_CHECKING:
    from sepcore import Partition
    from sepcore._jobs.summary import Score, Summary

# A wider confusion matrix fits no screen, and its largest errors are listed instead.
_WIDEST_MATRIX = 32
# The length of a list that is cut short after its largest entries.
_MOST_LISTED = 20
_CONFIDENCE = 0.95


def rounded_up(bound: float) -> str:
    """A bound stays one when it is printed."""
    import decimal

    return f"{decimal.Context(prec=4, rounding=decimal.ROUND_UP).create_decimal(bound):g}"


def findings(partition: Partition, summary: Summary) -> Iterator[str]:
    n_rows = int(summary.predicted.sum())
    names = [shortened(printable(label_text(label)), 40) for label in partition.classes.tolist()]
    yield f"data: {counted(n_rows, 'row')}, {summary.in_support:,} in the support"
    yield ""
    yield from _importance(partition, summary.spread.deviation)
    yield ""
    table = [["class", "predicted", "share"]]
    for name, rows in zip(names, summary.predicted.tolist(), strict=True):
        table.append([name, f"{rows:,}", _percent(rows, n_rows)])
    if (score := summary.score) is None:
        yield from ["rows per class:", *_aligned(table)]
        return
    table[0] += ["true", "recall"]
    for line, total, right in zip(table[1:], score.totals, score.right, strict=False):
        line += [f"{total:,}", _percent(right, total)]
    yield from ["rows per class:", *_aligned(table), ""]
    if score.confusion is not None:
        yield from [*_confusion(score.confusion, names), ""]
    yield from _error(score, n_rows)


def _importance(partition: Partition, deviation: np.ndarray) -> Iterator[str]:
    yield "how much each feature matters, as its weight times its standard deviation:"
    for axis, weights in enumerate(partition.projections, 1):
        with np.errstate(all="ignore"):
            effects = weights * deviation
        used = np.flatnonzero(weights)
        table = [
            [
                printable(partition.feature_names[at]) if partition.feature_names else f"x{at + 1}",
                f"{effects[at]:.3g}",
            ]
            for at in used[np.argsort(-np.abs(effects[used]), kind="stable")[:_MOST_LISTED]]
        ]
        yield from (f"  z{axis}{line}" for line in _aligned(table))
        if len(used) > len(table):
            yield f"  z{axis}  and {counted(len(used) - len(table), 'smaller one')}"


def _confusion(counts: np.ndarray, names: list[str]) -> Iterator[str]:
    """The last row of `counts` is for the labels that the model lacks."""
    true_names = [*names, "(other)"] if counts[-1].any() else names
    if len(names) <= _WIDEST_MATRIX:
        yield "confusion matrix, with a row for each true class and a column for each predicted one:"
        rows = [[name, *(f"{n:,}" for n in row[:-1])] for name, row in zip(true_names, counts, strict=False)]
        yield from _aligned([["", *names], *rows])
        return
    true, predicted = np.nonzero(counts - np.diag(counts.diagonal()))
    largest = np.argsort(-counts[true, predicted], kind="stable")[:_MOST_LISTED]
    yield f"confusion matrix, the {len(largest)} most frequent of {counted(len(true), 'kind')} of error:"
    pairs = zip(true[largest], predicted[largest], strict=True)
    rows = [[true_names[row], names[column], f"{counts[row, column]:,}"] for row, column in pairs]
    yield from _aligned([["true", "predicted", "rows"], *rows])


def _error(score: Score, n_rows: int) -> Iterator[str]:
    from sepcore._fit.error_bound import clopper_pearson

    wrong = n_rows - int(score.right.sum())
    bound = rounded_up(100 * clopper_pearson(wrong, n_rows, _CONFIDENCE))
    yield f"error: {_percent(wrong, n_rows)} ({wrong:,} of {n_rows:,})"
    condition = "if the model was not fitted to these rows"
    yield f"true error: at most {bound}% with {_CONFIDENCE:.0%} confidence, {condition}"


def _percent(part: int, whole: int) -> str:
    return f"{100 * part / whole:.4g}%" if whole else "-"


def _aligned(table: Sequence[Sequence[str]]) -> Iterator[str]:
    """The first column to the left, and the others to the right."""
    first, *others = (max(map(len, column)) for column in zip(*table, strict=True))
    for name, *cells in table:
        yield "  ".join(["", name.ljust(first), *map(str.rjust, cells, others)])
