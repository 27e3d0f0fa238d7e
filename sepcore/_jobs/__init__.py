"""A model at work on a table, block by block."""

from sepcore._base.extras import require

require("pyarrow", "cli")
