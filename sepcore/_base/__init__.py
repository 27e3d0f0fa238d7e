"""Helpers that know nothing of models: checks, labels, limits, files and text."""
