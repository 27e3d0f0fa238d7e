"""`fit`: from labelled rows to a partition. Start reading at `pipeline`."""
