"""The hot loops of fitting."""
