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
    r"\W*(end|eof|total|samples|rows|records|points|lines|generated|exported|printed|finished|done|stopped)\b"
    r"|\(?[0-9,]+ (rows|records|samples|lines)\b",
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
    if any(is_number(cell) or is_failed_reading(cell) for cell in filled.values()):
        return False
    if _COMMENT.match(first) or (_REMARK.match(first) and (under_numbers or len(filled) > 1)):
        return True
    # What is left must be a sentence or a rule, on a line with fewer cells than any row.
    text = " ".join(filled.values())
    is_prose = len(text.split()) > 2 or ": " in text or not any(map(str.isalnum, text))
    is_short = len(filled) < min(sum(map(bool, row.cells)) for row in rows)
    has_gaps = not under_numbers and len(record.cells) >= len(rows[0].cells)
    return is_short and (bool(_REMARK.match(first)) or (is_prose and not has_gaps and not first[0].isdigit()))
