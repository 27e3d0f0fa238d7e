"""The small classification tables of the fitting benchmark, each as (X, y)."""

import numpy as np
from pyarrow import csv, types
from sklearn import datasets

SMALL_TABLES = ("banknote", "penguins", "qutrit_iq", "wheat_seeds")


def read(path):
    """The complete rows of the numeric columns. The label is `species`, or else the last column."""
    table = csv.read_csv(path)
    label = "species" if "species" in table.column_names else table.column_names[-1]
    numeric = [
        field.name for field in table.schema if types.is_integer(field.type) or types.is_floating(field.type)
    ]
    features = [name for name in numeric if name != label]
    table = table.select([*features, label]).drop_null()
    X = np.column_stack([table[name] for name in features]).astype(float)
    return X, np.unique(table[label], return_inverse=True)[1]


def real(folder):
    bundled = {
        name: getattr(datasets, f"load_{name}")(return_X_y=True) for name in ("iris", "wine", "breast_cancer")
    }
    paths = sorted(folder.glob("*.csv")) if folder else []
    return bundled | {path.stem: read(path) for path in paths if path.stem in SMALL_TABLES}


def curved(seed):
    rng = np.random.default_rng(seed)
    arm, radius = np.arange(600) % 3, np.sqrt(rng.uniform(0.02, 1, 600))
    angle = 2 * np.pi * (1.2 * radius + arm / 3)
    spirals = radius[:, None] * np.column_stack([np.cos(angle), np.sin(angle)]) + rng.normal(
        0, 0.04, (600, 2)
    )
    moons, side = datasets.make_moons(600, noise=0.2, random_state=seed)
    return {
        "moons": (moons, side),
        "moons among 6 noise features": (np.hstack([moons, rng.standard_normal((600, 6))]), side),
        "circles": datasets.make_circles(600, noise=0.12, factor=0.5, random_state=seed),
        "three spirals": (spirals, arm),
        "four nested shells in 3 features": datasets.make_gaussian_quantiles(
            n_samples=900, n_features=3, n_classes=4, random_state=seed
        ),
    }


def digits():
    return datasets.load_digits(return_X_y=True)
