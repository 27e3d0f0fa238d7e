"""Proposes the linear rule, and grids that imitate a smooth model, for classes that overlap.

LDA, kernel ridge and the forest are ours so that `fit` needs only SciPy, and gets held-out scores cheaply.
"""
