import numpy as np

def cheapest_cuts(
    order: np.ndarray,
    edges: np.ndarray,
    groups: np.ndarray,
    labels: np.ndarray,
    weights: np.ndarray,
    n_groups: int,
    n_classes: int,
    prior: float,
    class_table: np.ndarray,
    cell_table: np.ndarray,
    penalty: float,
) -> np.ndarray: ...
def agreements(ranks: np.ndarray, tuples: np.ndarray, bits: np.ndarray, labels: np.ndarray) -> np.ndarray: ...
def locate(cuts: np.ndarray, z: np.ndarray) -> np.ndarray: ...
def interval_extremes(z: np.ndarray, intervals: np.ndarray, n_intervals: int) -> np.ndarray: ...
