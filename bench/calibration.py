"""Held-out log loss of `calibrate` beside scikit-learn: python bench/calibration.py FOLDER

FOLDER holds the files named below. Each model is fitted to the even rows and scored on the odd ones.
"""

import sys
from pathlib import Path

import numpy as np
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis, QuadraticDiscriminantAnalysis
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import log_loss
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import sepcore

# Each file's features, and its labels as a function of the table; a negative label leaves a row out.
TABLES = {
    "qutrit_int16.csv": (["i", "q"], lambda table: table["state"]),
    "qutrit_iq.csv": (["i", "q"], lambda table: table["state"]),
    "qam64_pa.csv": (["i", "q"], lambda table: 8 * table["tx_i"] + table["tx_q"]),
    "rram_relaxation.csv": (["g_100000s"], lambda table: np.where(table["level"] % 10, -1, table["level"])),
    "rram_8level.csv": (["readout"], lambda table: table["level"]),
}
PEERS = (
    LinearDiscriminantAnalysis(),
    QuadraticDiscriminantAnalysis(),
    LogisticRegression(C=1e4, max_iter=2000),
)


def main(folder):
    print(f"{'':22}   LDA    QDA  logistic   ours  over the best  Gaussians   errors  of the surest 90%")
    for name, (features, labels_of) in TABLES.items():
        table = np.genfromtxt(Path(folder) / name, delimiter=",", names=True)
        y = labels_of(table).astype(int)
        X, y = np.column_stack([table[feature] for feature in features])[y >= 0], y[y >= 0]
        seen, X_new, y_new = (X[::2], y[::2]), X[1::2], y[1::2]
        m = sepcore.calibrate(sepcore.fit(*seen).partition, *seen)
        models = [*(make_pipeline(StandardScaler(), peer).fit(*seen) for peer in PEERS), m]
        *theirs, ours = (log_loss(y_new, model.predict_proba(X_new)) for model in models)
        wrong = (m.predict(X_new) != y_new)[np.argsort(m.predict_proba(X_new).max(axis=1))]
        print(
            f"{name:22}{theirs[0]:6.3f} {theirs[1]:6.3f} {theirs[2]:9.3f} {ours:6.3f}",
            f"{ours / min(theirs):14.2f}{len(m.means):11}",
            f"{wrong.mean():8.2%} {wrong[len(wrong) // 10 :].mean():18.2%}",
        )


if __name__ == "__main__":
    main(sys.argv[1] if len(sys.argv) == 2 else sys.exit(__doc__))
