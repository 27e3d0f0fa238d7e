"""What proposers, mixtures and baselines share: rows, grids, and the searches for cuts and directions."""
