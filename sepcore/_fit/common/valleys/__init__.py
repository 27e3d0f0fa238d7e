"""The density of unlabelled rows along a projection, and its valleys."""
