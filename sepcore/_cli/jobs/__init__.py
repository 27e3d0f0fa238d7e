"""What the commands do with a table and a model. Unlike the commands, these load PyArrow."""

from sepcore._base.extras import require

require("pyarrow", "cli")
