import numpy as np

def log_density_slopes(
    z: np.ndarray, groups: np.ndarray, weights: np.ndarray, n_groups: int, bandwidth: float, floor: float
) -> np.ndarray: ...
def log_likelihoods(
    z: np.ndarray, groups: np.ndarray, weights: np.ndarray, n_groups: int, bandwidth: float, floor: float
) -> np.ndarray: ...
