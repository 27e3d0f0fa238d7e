"""Levels with no labels: `find` finds them, and `refit` follows them as they drift."""
