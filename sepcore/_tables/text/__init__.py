"""The reader of delimited text: bytes to UTF-8, to chunks of whole records, to blocks of columns."""
