"""From rows, or a distribution, to a model: a folder for each learner, and `common` for what they share."""

from sepcore._base.pickles import forward


def __getattr__(name: str) -> object:
    # Pickles of the first release name this module for the class.
    if name == "FitResult":
        return forward("sepcore", name)
    raise AttributeError(name)
