"""What a table says about a model, in words."""

from __future__ import annotations

from collections.abc import Iterator
from typing import TYPE_CHECKING

import numpy as np

from sepcore._base.text import counted
from sepcore._cli._console import aligned, amount, percent
from sepcore._cli._models import class_names, column_names

if TYPE_CHECKING:
    from sepcore import Partition
    from sepcore._jobs.summary import Score, Summary
    from sepcore._model.base import Model

# A wider confusion matrix fits no screen, and its largest errors are listed instead.
_WIDEST_MATRIX = 32
# The length of a list that is cut short after its largest entries.
_MOST_LISTED = 20
_CONFIDENCE = 0.95


def rounded_up(bound: float) -> str:
    """A bound stays one when it is printed."""
    import decimal

    return f"{decimal.Context(prec=4, rounding=decimal.ROUND_UP).create_decimal(bound):g}"


def findings(model: Model, summary: Summary) -> Iterator[str]:
    """The classes, their rows and the errors."""
    total, names, score = summary.predicted.sum(), class_names(model), summary.score
    table = [["class", "predicted", "share"]]
    table += (
        [name, amount(rows), percent(rows, total)]
        for name, rows in zip(names, summary.predicted, strict=True)
    )
    if score:
        table[0] += ["true", "recall"]
        for line, rows, right in zip(table[1:], score.totals, score.right, strict=False):
            line += [amount(rows), percent(right, rows)]
    yield from ["rows per class:", *aligned(table), ""]
    causes = ", ".join(f"{amount(rows)} {cause}" for cause, rows in summary.no_calls.items() if rows)
    support = "" if summary.in_support is None else f", {amount(summary.in_support)} in the support"
    yield f"data: {amount(total)} row{'s' * bool(total != 1)}{support}"
    if causes:
        yield f"no-calls: {causes}"
    if score:
        yield from _error(score, summary.has_whole_weights)
        if score.confusion is not None:
            yield from ["", *_confusion(score.confusion, names)]


def importance(partition: Partition, deviation: np.ndarray) -> Iterator[str]:
    yield "how much each feature matters, as its weight times its standard deviation:"
    names = column_names(partition)
    for axis, weights in enumerate(partition.projections, 1):
        with np.errstate(all="ignore"):
            effects = weights * deviation
        used = np.flatnonzero(weights)
        largest = used[np.argsort(-np.abs(effects[used]), kind="stable")[:_MOST_LISTED]]
        yield from (
            f"  z{axis}{line}" for line in aligned([[names[at], f"{effects[at]:.3g}"] for at in largest])
        )
        if len(used) > len(largest):
            yield f"  z{axis}  and {counted(len(used) - len(largest), 'smaller one')}"


def _confusion(counts: np.ndarray, names: list[str]) -> Iterator[str]:
    """The last row of `counts` is for the labels that the model lacks."""
    true_names = [*names, "(other)"] if counts[-1].any() else names
    if len(names) <= _WIDEST_MATRIX:
        yield "confusion matrix, with a row for each true class and a column for each predicted one:"
        rows = [[name, *map(amount, row[:-1])] for name, row in zip(true_names, counts, strict=False)]
        yield from aligned([["", *names], *rows])
        return
    true, predicted = np.nonzero(counts - np.diag(counts.diagonal()))
    largest = np.argsort(-counts[true, predicted], kind="stable")[:_MOST_LISTED]
    yield f"confusion matrix, the {len(largest)} most frequent of {counted(len(true), 'kind')} of error:"
    pairs = zip(true[largest], predicted[largest], strict=True)
    rows = [[true_names[row], names[column], amount(counts[row, column])] for row, column in pairs]
    yield from aligned([["true", "predicted", "rows"], *rows])


def _error(score: Score, counts_rows: bool) -> Iterator[str]:
    from sepcore._fit.error_bound import clopper_pearson

    total, wrong = score.totals.sum(), (score.totals - score.right).sum()
    yield f"error: {percent(wrong, total)} ({amount(wrong)} of {amount(total)})"
    if counts_rows:
        bound = rounded_up(100 * clopper_pearson(round(wrong), round(total), _CONFIDENCE))
        condition = "if the model was not fitted to these rows"
        yield f"true error: at most {bound}% with {_CONFIDENCE:.0%} confidence, {condition}"
