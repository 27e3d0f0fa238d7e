"""What every kind of table file offers: named columns, and rows in blocks."""

from __future__ import annotations

import abc
import collections
import functools
import re
import unicodedata
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass

import pyarrow as pa

from sepcore._base.text import listed, shortened
from sepcore._tables.notation import BOOLEAN, Notations
from sepcore._tables.numbers import Numbers

MAX_COLUMNS = 100_000
NO_NUMBER = "is not a number"


class TableError(ValueError):
    """A file that cannot be read. The message gives the place and the cause."""


@dataclass(frozen=True)
class Hints:
    """What the user said about a file, and what the command hopes to find in it. None means detect."""

    delimiter: str | None = None
    decimal: str | None = None
    encoding: str | None = None
    header: bool | None = None
    skip_lines: int = 0
    sheet: str | None = None
    names: tuple[str, ...] = ()
    width: int | None = None
    # Whether an empty row above the last is a row of missing values, so that later rows keep their places.
    keep_empty_rows: bool = False


@dataclass
class Block:
    """Consecutive rows. `place(row)` names one of them for a message."""

    size: int
    numbers: list[Numbers]
    cells: list[pa.Array]
    place: Callable[[int], str]
    fraction_read: float | None = None


class Table(abc.ABC):
    """A file of rows, to be read once.

    `units` has those that the file states, by column. A unit that stands in the cells is known only once a
    block has shown it. `index_columns` are the keys of the rows, as the program that saved them declares.
    """

    def __init__(self, name: str, columns: list[str], has_header: bool) -> None:
        self.name, self.columns, self.has_header = name, columns, has_header
        self.units: dict[int, str] = {}
        self.index_columns: set[int] = set()
        self.notations = Notations(self.units)

    @abc.abstractmethod
    def blocks(self, numbers: Sequence[int], cells: Sequence[int]) -> Iterator[Block]:
        """Yield every row in order: the columns `numbers` as numbers, the columns `cells` as stored."""

    @abc.abstractmethod
    def holds_numbers(self, column: int) -> bool:
        """Whether the column starts out as one of bare numbers."""

    def may_hold_numbers(self, column: int) -> bool:
        """False for a column that need not be read to know that it is no feature."""
        return True

    def cell_type(self, column: int) -> pa.DataType:
        """The type in which `blocks` gives this column's cells."""
        return pa.string()

    def why_no_number(self, cell: str, column: int) -> str:
        """The end of the message for a cell that was not read as a number."""
        if notation := self.notations.settled.get(column):
            kind = notation if notation == BOOLEAN else f"a number in {shortened(notation)!r}"
            return f"is not {kind}, as the column's other cells are"
        return NO_NUMBER

    def advice(self, *, wants_one_column: bool = False) -> str:
        """The end of the message for columns that are not the expected ones."""
        return ""

    def find(self, names: Sequence[str]) -> list[int]:
        """The position of each named column. An exact match wins over one that differs in case or spacing."""
        exact, loose = collections.defaultdict(list), collections.defaultdict(list)
        for position, column in enumerate(self.columns):
            exact[column.strip()].append(position)
            loose[name_key(column)].append(position)
        found = [exact.get(name.strip()) or loose.get(name_key(name), []) for name in names]
        if absent := [name for name, matches in zip(names, found, strict=True) if not matches]:
            headerless = "" if self.has_header else "it has no header, so "
            raise TableError(
                f"{self.name}: no column {listed(absent)}; {headerless}its columns are {listed(self.columns)}"
                + self.advice(wants_one_column=any("," in name for name in absent))
            )
        claimed: dict[int, str] = {}
        for name, (position, *others) in zip(names, found, strict=True):
            if others:
                raise TableError(
                    f"{self.name}: columns {position + 1} and {others[0] + 1} are both called "
                    f"{shortened(name)!r}; rename one"
                )
            if claimed.setdefault(position, name) != name:
                raise TableError(
                    f"{self.name}: {claimed[position]!r} and {name!r} both match column {position + 1}"
                )
        return [matches[0] for matches in found]

    def fault(self, block: Block, row: int, column: int, cause: str) -> TableError:
        """The error for one cell."""
        name = repr(shortened(self.columns[column])) if self.columns[column] else column + 1
        return TableError(f"{block.place(row)}, column {name}: {cause}")


@functools.lru_cache(2 * MAX_COLUMNS)
def name_key(name: str) -> str:
    """A column's name without what varies as people retype it.

    >>> name_key(" Bill Length ") == name_key("bill_length")
    True
    """
    # Models exist that call the parts of a complex column z_real and z_imag.
    return re.sub(
        r"[\s_]+|\.(?=real$|imag$)", "", unicodedata.normalize("NFKC", name).casefold().lstrip("#' ")
    )


def numbered_columns(count: int) -> list[str]:
    """The names of columns that have none."""
    return [f"column{number}" for number in range(1, count + 1)]


def too_wide(place: str) -> TableError:
    return TableError(f"{place}: there are more columns than the limit of {MAX_COLUMNS:,}")
