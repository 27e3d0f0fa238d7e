import numpy as np

class Voter:
    def __init__(
        self,
        columns: np.ndarray,
        labels: np.ndarray,
        weights: np.ndarray,
        queries: np.ndarray,
        votes: np.ndarray,
        tries: int,
        least_rows: int,
        seed: int,
    ) -> None: ...
    def vote(self, rows: np.ndarray, asked: np.ndarray) -> None: ...
