"""The lines that end a table without being rows: totals, comments and closing remarks."""

from __future__ import annotations

import re
from collections.abc import Sequence

from sepcore._tables.numbers import is_number
from sepcore._tables.text.header import is_failed_reading
from sepcore._tables.text.records import Record

_SUMMARY = re.compile(
    r"((grand |sub)?totals?|sum|summe|gesamt|mean|average|avg|median|sd|std(\.? ?dev)?)[.:]?", re.IGNORECASE
)
# These could be the name of a sample, so they end a table only where a number should stand.
_STATISTIC = re.compile(r"(min(imum)?|max(imum)?|count|n|samples|rows|records|points)[.:]?", re.IGNORECASE)
_REMARK = re.compile(
    r"\W*(end|eof|total|samples|rows|records|points|lines|generated|exported|printed|elapsed|dropped|received)\b"
    r"|\(?[0-9,]+ (rows|records|samples|lines)\b|.{0,40}\b(completed?|finished|done|ended|stopped)\b",
    re.IGNORECASE,
)
_COMMENT = re.compile(r"#(?![A-Z][A-Z/0]*[!?]?$|[0-9])|//|```")


def is_footer(record: Record, rows: Sequence[Record]) -> bool:
    """Whether a last record cannot be one more of `rows`, not even with a bad reading."""
    filled = {column: cell for column, cell in enumerate(record.cells) if cell}
    if not filled or not rows:
        return False
    column, first = next(iter(filled.items()))
    above = [row.cells[column] for row in rows if column < len(row.cells)]
    under_numbers = any(map(is_number, above))
    if _SUMMARY.fullmatch(first) or (under_numbers and _STATISTIC.fullmatch(first) and len(filled) > 1):
        return first not in above
    if _COMMENT.match(first) and (under_numbers or len(filled) == 1):
        return True
    is_remark, fits = bool(_REMARK.match(first)), len(record.cells) == len(rows[0].cells)
    if any(map(is_number, filled.values())):
        return is_remark and under_numbers and not fits
    if is_remark and under_numbers:
        return True
    if any(map(is_failed_reading, filled.values())):
        return False
    text = " ".join(filled.values())
    if fits and not under_numbers:  # It could be a name whose readings are missing, as in "End cap,NA".
        has_counts = all(re.search("[0-9]", cell) for cell in filled.values())
        return is_remark and (has_counts or (len(filled) == 1 and len(text.split()) > 2))
    # What is left must be a sentence or a rule, on a line with fewer cells than any row.
    is_prose = len(text.split()) > 2 or ": " in text or not any(map(str.isalnum, text))
    is_short = len(filled) < min(sum(map(bool, row.cells)) for row in rows)
    return bool(_COMMENT.match(first)) or (is_short and (is_remark or is_prose))
