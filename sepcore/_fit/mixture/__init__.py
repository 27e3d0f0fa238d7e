"""Labelled Gaussian mixtures: the error that a partition makes on one, and the partition that errs least."""
