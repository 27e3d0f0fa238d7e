"""From labelled rows, or a distribution, to a partition. Start reading at `pipeline`."""

from sepcore._fit.api import FitResult, fit

__all__ = ["FitResult", "fit"]
