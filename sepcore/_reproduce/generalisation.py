"""Size and accuracy on fresh samples, for each construction, as the training set grows."""

from __future__ import annotations

import math
import warnings
from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from sepcore._base.checks import FloatArray
from sepcore._base.outcomes import FitWarning
from sepcore._fit.labelled.api import fit
from sepcore._model.network import build_network
from sepcore._model.partition import Partition
from sepcore._model.synthetic import make_separable
from sepcore._reproduce.result import Result, ResultTable
from sepcore._reproduce.simulation import MARGIN, N_INTERVALS
from sepcore.baselines import valavi_ramadge, zhang

SIZES = (60, 200, 600, 2000, 6000)
N_FRESH, N_FEATURES, HIDDEN_UNITS = 10_000, 10, 100
PROBLEMS = {"a class for each interval": None, "two alternating classes": 2}

_TALK_ACCURACY = {"ours, partition given": "100%"}
_TALK_PARAMETERS = {
    "ours, partition given": "d + (m+1)k",
    "Zhang, random direction": "2n + d",
    "Zhang, true direction": "2n + d",
}

# From training rows to something with `predict` and `n_parameters`, or None if the method does not apply.
Method = Callable[[FloatArray, Any], Any]
# For each method, its parameters and accuracy at each size. NaN where it does not apply.
Scores = dict[str, FloatArray]


class _Trained(NamedTuple):
    predict: Callable[[FloatArray], Any]
    n_parameters: int


def _valavi_ramadge(X: FloatArray, y: Any) -> Any:
    try:
        return valavi_ramadge(X, y)
    except ValueError:
        return None


def _mlp() -> Method | None:
    try:
        from sklearn.exceptions import ConvergenceWarning
        from sklearn.neural_network import MLPClassifier
        from sklearn.pipeline import make_pipeline
        from sklearn.preprocessing import StandardScaler
    except ImportError:
        return None

    def train(X: FloatArray, y: Any) -> _Trained:
        mlp = MLPClassifier((HIDDEN_UNITS,), learning_rate_init=0.01, max_iter=300, random_state=0)
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", ConvergenceWarning)
            # scikit-learn turns Ctrl-C into this warning, and would carry on with a half-trained network.
            warnings.filterwarnings("error", "Training interrupted")
            # Few rows of many classes look like a regression problem to it.
            warnings.filterwarnings("ignore", "The number of unique classes")
            try:
                model = make_pipeline(StandardScaler(), mlp).fit(X, y)
            except UserWarning as warning:
                raise warning.__context__ or warning from None
        return _Trained(model.predict, sum(part.size for part in mlp.coefs_ + mlp.intercepts_))

    return train


def _fitted(X: FloatArray, y: np.ndarray) -> Any:
    with warnings.catch_warnings():
        # Too few rows are what the experiment is about.
        warnings.simplefilter("ignore", FitWarning)
        return build_network(fit(X, y).partition)


def _methods(p: Partition) -> dict[str, Method]:
    methods: dict[str, Method] = {
        "ours, partition given": lambda X, y: build_network(p),
        "ours, partition fitted": _fitted,
        "Zhang, random direction": zhang,
        "Zhang, true direction": partial(zhang, projection=p.projections[0]),
        "Valavi-Ramadge": _valavi_ramadge,
    }
    if train := _mlp():
        methods["trained MLP"] = train
    return methods


def _score(n_classes: int | None) -> Scores:
    X, y, p = make_separable(
        N_FRESH + max(SIZES),
        shape=N_INTERVALS,
        n_features=N_FEATURES,
        n_classes=n_classes,
        margin=MARGIN,
        seed=0,
    )

    def measure(model: Any) -> tuple[float, float]:
        if model is None:
            return math.nan, math.nan
        return model.n_parameters, float(np.mean(model.predict(X[-N_FRESH:]) == y[-N_FRESH:]))

    return {
        name: np.array([measure(method(X[:size], y[:size])) for size in SIZES])
        for name, method in _methods(p).items()
    }


def run() -> Result:
    scores = {problem: _score(n_classes) for problem, n_classes in PROBLEMS.items()}
    tables = [table for problem, methods in scores.items() for table in _tables(problem, methods)]
    return Result("Generalisation, beside the earlier constructions", tables, partial(_draw, scores))


def _tables(problem: str, methods: Scores) -> tuple[ResultTable, ResultTable]:
    def table(caption: str, column: int, form: str, talk: dict[str, str]) -> ResultTable:
        rows = [
            [
                name,
                talk.get(name, "-"),
                *("n/a" if math.isnan(x) else f"{x:{form}}" for x in results[:, column]),
            ]
            for name, results in methods.items()
        ]
        return ResultTable(caption, ["", "talk", *(f"n = {size:,}" for size in SIZES)], rows)

    caption = (
        f"{N_INTERVALS} intervals in {N_FEATURES} dimensions, {problem}: accuracy on {N_FRESH:,} fresh "
        "samples, from n training samples."
    )
    if np.isnan(methods["Valavi-Ramadge"]).any():
        caption += " n/a: the classes do not lie in one interval each."
    if "trained MLP" not in methods:
        caption += " The trained MLP is left out, since scikit-learn is not installed."
    return table(caption, 1, ".1%", _TALK_ACCURACY), table("Their parameters:", 0, ",.0f", _TALK_PARAMETERS)


def _draw(scores: dict[str, Scores], figure: Any) -> None:
    figure.set_size_inches(11, 7.5)
    axes = figure.subplots(2, len(scores), sharex=True, sharey="row")
    for (accuracy, size), (problem, methods) in zip(axes.T, scores.items(), strict=True):
        for (name, results), style in zip(
            methods.items(), ["k--", "C0-o", "C3-v", "C1:^", "C2-.s", "C4-d"], strict=False
        ):
            accuracy.plot(SIZES, 100 * results[:, 1], style, fillstyle="none", label=name)
            size.plot(SIZES, results[:, 0], style, fillstyle="none")
        accuracy.set(title=f"{N_INTERVALS} intervals, {problem}", ylim=(0, 104))
        size.set(xscale="log", yscale="log", xlabel="training samples")
    axes[0, 0].set_ylabel("accuracy on fresh samples, %")
    axes[1, 0].set_ylabel("parameters")
    figure.legend(*axes[0, 0].get_legend_handles_labels(), loc="outside lower center", ncols=3)
