"""Proposes grids that imitate a smooth model, for classes with curved borders.

Kernel ridge and the forest are ours so that `fit` needs only SciPy, and gets held-out scores cheaply.
"""
