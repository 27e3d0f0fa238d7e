"""A column of labels. Text stays as typed, unless all labels are whole numbers: 1 and 1.0 are then one."""

from __future__ import annotations

import abc
import collections
import functools
import re
import unicodedata
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import pyarrow as pa

from sepcore._base.text import label_text, listed
from sepcore._tables import arrays
from sepcore._tables.numbers import BLANKS, is_missing, is_number
from sepcore._tables.table import Block, Table, TableError

MISSING = -1
MISSING_CAUSE = "the value is missing; --skip-missing passes over such rows"

# Makes the error for the first cell that holds a label, given its cause.
Fault = Callable[[str], TableError]

# 007 and the well 1E1 are names, and 1,000 may be a thousand. numpy.savetxt writes 11 as 1.100000e+01.
_WHOLE = re.compile(r"([-+]?(?:0|[1-9][0-9]{0,17}))(?:\.0*|,00?)?")
_SCIENTIFIC = re.compile(r"-?[0-9](\.[0-9]+)?[eE]\+(0?[0-9]|1[0-4])")
# The apostrophe that `predict` puts before what a spreadsheet would run.
_GUARD = re.compile(r"^'(?=[\s\0]*[-=+@＝＋＠－])")
# A column with more labels than this that the model lacks is not one of classes. The rest are only counted.
_MOST_UNKNOWN = 100


class LabelReader(abc.ABC):
    """Numbers the labels of one block after another."""

    def read(self, table: Table, block: Block, column: int) -> np.ndarray:
        """The number of each row's label, or MISSING. The labels are the block's first cells."""
        labels, codes = _distinct(block.cells[0])

        def fault(code: int, cause: str) -> TableError:
            return table.fault(block, int(np.argmax(codes == code)), column, cause)

        numbers = [
            MISSING
            if label in (None, "") or label != label
            else self.number(label, functools.partial(fault, code))
            for code, label in enumerate(labels)
        ]
        return np.array(numbers, np.int32)[codes]

    @abc.abstractmethod
    def number(self, label: object, fault: Fault) -> int: ...


class KnownLabels(LabelReader):
    """Positions in a model's classes. Other labels are refused or, as `unknown`, numbered after them."""

    def __init__(self, classes: np.ndarray, lacking: str | None = "the model has no class") -> None:
        self._classes, self._lacking = classes.tolist(), lacking
        is_text = classes.dtype.kind in "SUO"
        self._key = _value_key if not is_text or _as_integers(self._classes) else _text_key
        self._exact = {label: position for position, label in enumerate(self._classes)} if is_text else {}
        self._known = {self._key(label): position for position, label in enumerate(self._classes)}
        self.unknown: dict[object, int] = {}

    def find(self, label: object) -> int | None:
        return self._exact.get(label, self._known.get(self._key(label)))

    def number(self, label: object, fault: Fault) -> int:
        if (position := self.find(label)) is not None:
            return position
        if _says_missing(label):
            return MISSING
        label = label if (whole := _whole(label)) is None else whole
        if self._lacking:
            raise fault(f"{self._lacking} {listed([label])}; its classes are {listed(self._classes)}")
        if len(self.unknown) < _MOST_UNKNOWN:
            self.unknown.setdefault(label, len(self._classes) + len(self.unknown))
        return self.unknown.get(label, len(self._classes) + _MOST_UNKNOWN)

    def spelt(self, numbers: np.ndarray) -> np.ndarray:
        return np.array([*self._classes, *self.unknown, "(other)"], object)[numbers]


class FoundLabels(LabelReader):
    """Labels in the order of first sight. What they mean is known only once all have been seen."""

    def __init__(self) -> None:
        # With their types, since True equals 1.
        self._numbers: dict[tuple[type, object], int] = {}
        self._first_gap: Fault | None = None

    def number(self, label: object, fault: Fault) -> int:
        if not self._first_gap and _says_missing(label):
            self._first_gap = fault
        return self._numbers.setdefault((type(label), label), len(self._numbers))

    def settle(self, numbers: Any, skip_missing: bool) -> tuple[np.ndarray, np.ndarray]:
        """The sorted classes of the rows with these numbers, and each row's position in them or MISSING."""
        seen = [label for _, label in self._numbers]
        used = np.flatnonzero(np.bincount(numbers, minlength=len(seen))).tolist()
        others = [number for number in used if not _says_missing(seen[number])]
        if self._first_gap and others and all(is_number(label_text(seen[number])) for number in others):
            if not skip_missing:
                raise self._first_gap(MISSING_CAUSE)
            used = others
        positions = np.full(len(seen), MISSING, np.int32)
        classes, positions[used] = np.unique(
            as_classes([seen[number] for number in used]), return_inverse=True
        )
        return classes, positions[numbers]


def as_classes(labels: Sequence[object]) -> np.ndarray:
    """Each label's class: a stored number or boolean as it is, an integer if all are, or else text."""
    kinds = set(map(type, labels))
    if kinds in ({bool}, {float}, {int}):
        return np.array(labels, np.uint64 if kinds == {int} and max(labels) >= 2**63 else None)  # type: ignore
    integers = _as_integers(labels)
    # The symbols +1 and -1 keep their signs.
    if integers and (len({*integers}) < len({*labels}) or not any(str(x).startswith("+") for x in labels)):
        return np.array(integers, np.int64)
    # Objects, because a fixed width would give every label the size of the longest.
    return np.array([_text(label) for label in labels], object)


def _distinct(cells: pa.Array) -> tuple[list[object], np.ndarray]:
    """The distinct labels, with None for null, and which of them each row has."""
    kind = cells.type
    if not pa.types.is_integer(kind) and not pa.types.is_boolean(kind):
        cells = cells.cast(pa.float64() if pa.types.is_floating(kind) else pa.string())
    encoded = cells.dictionary_encode(null_encoding="encode")
    labels = [_text(label) if isinstance(label, str) else label for label in encoded.dictionary.to_pylist()]
    return labels, arrays.to_numpy(encoded.indices)


def _text(label: object) -> str:
    if isinstance(label, float) and label.is_integer():
        return str(int(label))
    return _GUARD.sub("", unicodedata.normalize("NFC", label_text(label).strip(BLANKS)))


def _says_missing(label: object) -> bool:
    # "none" is as likely to be a treatment.
    return isinstance(label, str) and is_missing(label) and label != "none"


def _whole(label: object) -> int | None:
    text = _text(label)
    if plain := _WHOLE.fullmatch(text):
        return int(plain[1])
    return int(float(text)) if _SCIENTIFIC.fullmatch(text) and float(text).is_integer() else None


def _as_integers(labels: Sequence[object]) -> list[int] | None:
    integers = []
    for label in labels:
        if (whole := _whole(label)) is None:
            return None
        integers.append(whole)
    return integers


def _text_key(label: object) -> object:
    """Programs differ in how they write booleans."""
    text = _text(label)
    return text.lower() if text.lower() in ("true", "false") else text


def _value_key(label: object) -> object:
    """1, "1", "1.0" and "true" are one label to a model whose classes are numbers or booleans."""
    if not isinstance(label, (str, bytes)):
        return label
    text = label_text(label)
    if whole := re.fullmatch(r"([-+]?[0-9]{1,30})(?:[.,]0*)?", text):
        return int(whole[1])
    try:
        return float(text)
    except ValueError:
        return {"true": True, "false": False}.get(text.lower(), text)


def looks_continuous(classes: list[object], rows: int) -> bool:
    """Whether labels are measurements: stored fractions, or text of many numbers with some fractions."""
    if any(isinstance(label, float) and not label.is_integer() for label in classes):
        return True
    texts = [label for label in classes if isinstance(label, str)]
    has_fractions = any(re.search(r"[.,][0-9]*[1-9]", text) for text in texts)
    return len(texts) > min(max(10, rows // 5), 1000) and has_fractions and all(map(is_number, texts))


def spelt_alike(classes: list[object]) -> list[list[int]]:
    """The positions of each group of classes that differ only in case, width or a final full stop."""
    groups = collections.defaultdict(list)
    for position, label in enumerate(classes):
        if isinstance(label, str):
            groups[unicodedata.normalize("NFKC", label).casefold().rstrip(".")].append(position)
    return [group for group in groups.values() if len(group) > 1]


def words_for_missing(classes: list[object]) -> list[object]:
    return [label for label in classes if label in ("NA", "N/A", "#N/A", "NaN", "nan", "NULL", "?")]
