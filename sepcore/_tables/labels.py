"""A column of labels. Text stays as typed: 007, NA and 1.0 are three classes, and none is a number."""

from __future__ import annotations

import collections
import re
import unicodedata
from collections.abc import Iterator

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from sepcore._base.labels import distinct_labels
from sepcore._base.text import label_text, listed
from sepcore._tables import arrays
from sepcore._tables.numbers import BLANKS, is_missing, is_number

_PLAIN_INTEGER = re.compile(r"0|-?[1-9][0-9]{0,17}")


def is_blank(cells: pa.Array) -> np.ndarray:
    """Which rows have no label."""
    if pa.types.is_floating(cells.type):
        return np.isnan(arrays.to_floats(cells))
    blank = ~arrays.is_valid(cells)
    if arrays.is_text(cells.type):
        blank |= arrays.to_numpy(pc.binary_length(pc.utf8_trim(cells.cast(pa.string()), BLANKS))) == 0
    return blank


def read_labels(cells: pa.ChunkedArray) -> np.ndarray:
    """Stored numbers and booleans as they are, text as text, or as integers if that changes no spelling."""
    kind = cells.type
    if pa.types.is_integer(kind) or pa.types.is_floating(kind) or pa.types.is_boolean(kind):
        return np.concatenate([arrays.to_numpy(piece) for piece in cells.chunks])
    encoded = cells.cast(pa.large_string()).combine_chunks().dictionary_encode()
    texts = [unicodedata.normalize("NFC", text.strip(BLANKS)) for text in encoded.dictionary.to_pylist()]
    if not all(map(_PLAIN_INTEGER.fullmatch, texts)):
        # Objects, because a fixed width would give every row the size of the longest label.
        distinct = np.array(texts, dtype=object)
    else:
        distinct = np.array([int(text) for text in texts], np.int64)
    return distinct[arrays.to_numpy(encoded.indices)]


def looks_continuous(classes: list[object], rows: int) -> bool:
    """Whether labels are measurements: stored fractions, or text of many numbers with some fractions."""
    if any(isinstance(label, float) and not label.is_integer() for label in classes):
        return True
    texts = [label for label in classes if isinstance(label, str) and not is_missing(label)]
    has_fractions = any(map(_has_fraction, texts))
    return len(texts) > min(max(10, rows // 5), 1000) and has_fractions and all(map(is_number, texts))


def _has_fraction(text: str) -> bool:
    """False for 1.100000e+01, which is how numpy.savetxt writes 11."""
    try:
        return not float(text).is_integer()
    except ValueError:
        return re.search(r"[.,][0-9]*[1-9]", text) is not None


def doubts_about(classes: list[object]) -> Iterator[str]:
    """Messages about classes that may be slips of typing."""
    texts = [label for label in classes if isinstance(label, str)]
    groups = collections.defaultdict(list)
    for text in texts:
        groups[unicodedata.normalize("NFKC", text).casefold().rstrip(".")].append(text)
    if alike := [text for group in groups.values() if len(group) > 1 for text in group]:
        yield f"the labels {listed(alike)} are spelt alike, and count as different classes"
    if words := [text for text in texts if text in ("NA", "N/A", "#N/A", "NaN", "nan", "NULL", "?")]:
        yield f"{listed(words)} counts as a class; only an empty label is missing"


def class_positions(labels: np.ndarray, classes: np.ndarray) -> tuple[np.ndarray, list[object]]:
    """Each label's position in a model's `classes`, and the labels that it lacks, numbered after them."""
    key = _text_key if classes.dtype.kind in "SUO" else _value_key
    known = {key(label): position for position, label in enumerate(classes.tolist())}
    present, inverse = distinct_labels(labels)
    distinct = present.tolist()
    unknown = [label for label in distinct if key(label) not in known]
    for offset, label in enumerate(unknown):
        known.setdefault(key(label), len(classes) + offset)
    return np.array([known[key(label)] for label in distinct])[inverse], unknown


def _text_key(label: object) -> object:
    return unicodedata.normalize("NFC", label_text(label))


def _value_key(label: object) -> object:
    """1, "1", "1.0" and "true" are one label to a model whose classes are numbers or booleans."""
    if not isinstance(label, str):
        return label
    if whole := re.fullmatch(r"([-+]?[0-9]{1,30})(?:[.,]0*)?", label):
        return int(whole[1])
    try:
        return float(label)
    except ValueError:
        return {"true": True, "false": False}.get(label.lower(), label)
