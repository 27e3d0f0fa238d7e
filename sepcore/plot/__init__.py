"""Pictures of a model, with data on it. Needs the `plot` extra."""

from sepcore._base.extras import require as _require

_require("matplotlib", "plot")

from sepcore.plot._cells import cells, pairs  # noqa: E402
from sepcore.plot._histogram import histogram  # noqa: E402
from sepcore.plot._plane import plane  # noqa: E402

__all__ = ["cells", "histogram", "pairs", "plane"]
