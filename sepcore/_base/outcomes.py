"""What a learner says when it cannot give a good answer."""

from sepcore._base.pickles import public


@public()
class FitError(ValueError):
    """A learner knows that its answer would be wrong. The message says why, and what to try."""


@public()
class FitWarning(UserWarning):
    """An answer is the best that the data, or a limit that was set, allows; but it is poor."""
