"""Table files, read and written in blocks: delimited text, workbooks, Parquet and .npy."""

from sepcore._base.extras import require

# Arrow would otherwise take over SIGINT and SIGTERM while it parses, and sometimes lose one.
require("pyarrow", "cli").enable_signal_handlers(False)
