"""Size limits. Each lies well above real use and is checked before the memory is asked for."""

from __future__ import annotations

MAX_CELLS = 2**24
MAX_PROJECTIONS = 24
MAX_FEATURES = 2**20
MAX_CODE_ENTRIES = 2**26
MAX_CONFUSION_CLASSES = 2**14
MAX_COMPONENTS = 2**16
MAX_MIXTURE_DIMENSIONS = 256
MAX_COVARIANCE_ENTRIES = 2**27
MAX_LABEL_BYTES = 2**30
MAX_DENSE_WEIGHTS = 2**27
MAX_MODEL_FILE_BYTES = 2**30


def check_limit(amount: int, limit: int, unit: str) -> None:
    if amount > limit:
        raise ValueError(f"{amount:,} {unit} are too many: the limit is {limit:,}")
