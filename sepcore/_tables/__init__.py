"""Table files, read and written in blocks: delimited text, Parquet and .npy."""

from sepcore._base.extras import require

require("pyarrow", "cli")
