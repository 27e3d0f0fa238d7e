"""The model that a command is given."""

from __future__ import annotations

import argparse
import math
from typing import TYPE_CHECKING, Any

import numpy as np

import sepcore
from sepcore._base.text import counted, label_text, printable, shortened
from sepcore._cli._console import UsageError
from sepcore._model.base import Model, classifier_of, feature_count, outputs_of, replaced
from sepcore._model.network import partition_of

if TYPE_CHECKING:
    from collections.abc import Sequence

    from sepcore import Network, Partition
    from sepcore._tables.table import Table


def load_rule(path: str) -> Partition | Network:
    """For a command that needs cells."""
    model: Any = sepcore.load(path)
    if has_probabilities(model):
        raise ValueError(
            f"{path} holds a mixture; give this command the partition or network that it was calibrated from"
        )
    return model


def has_probabilities(model: Model) -> bool:
    return outputs_of(classifier_of(model)) is not None


def with_units(model: Any, units: tuple[str | None, ...]) -> Any:
    """A model that was saved without units learns them from its new rows. A network keeps its partition."""
    return replaced(model, units=units) if any(units) and classifier_of(model) is model else model


def network_of(model: Any, arguments: argparse.Namespace) -> Network:
    """A saved network as it is, unless --epsilon or --scale asks for another."""
    epsilon, codes = arguments.epsilon, None
    if classifier_of(model) is not model:
        if epsilon is None and arguments.scale is None:
            return model
        epsilon, codes = epsilon or model.epsilon, model.codes
    return sepcore.build_network(partition_of(model), epsilon, codes=codes, scale=arguments.scale or "paper")


def feature_names(model: Model, chosen: list[str] | None) -> Sequence[str] | None:
    """The columns to read: those of --features, or else the model's own, if it has names."""
    count = feature_count(model)
    if chosen and len(chosen) != count:
        raise UsageError(f"--features names {counted(len(chosen), 'column')}, and the model takes {count:,}")
    return chosen or model.feature_names


class FeatureMatcher:
    """Finds a model's features in one table after another."""

    def __init__(self, model: Model, chosen: list[str] | None) -> None:
        self._model, self._chosen = model, chosen
        self._names: Sequence[str] | None = None

    def columns(self, table: Table, spare: list[int]) -> list[int]:
        """Where the features stand in `table`. The command uses the columns `spare` for something else."""
        from sepcore._tables.features import match_features

        if self._chosen:
            return table.find(self._chosen)
        names = self._names if self._names and table.has_header else self._model.feature_names
        found = match_features(table, names, feature_count(self._model), spare)
        if table.has_header and not self._names:
            # If the first header was taken in order, the later ones are matched to it by name.
            self._names = [table.columns[column] for column in found]
        return found


def class_names(model: Model) -> list[str]:
    return [shortened(printable(label_text(label)), 40) for label in model.classes.tolist()]


def column_names(model: Model) -> list[str]:
    numbered = (f"x{number}" for number in range(1, feature_count(model) + 1))
    return [*map(printable, model.feature_names or numbered)]


def describe_shape(partition: Partition) -> str:
    projections = counted(len(partition.shape), "projection")
    cells = counted(partition.labels.size, "cell")
    return f"{' x '.join(map(str, partition.shape))} ({cells} along {projections})"


def digits_for(boundaries: np.ndarray, margin: float, least: int = 6) -> int:
    """Enough significant digits that rounding a cut moves it by a small part of the margin."""
    largest = np.abs(boundaries[np.isfinite(boundaries)]).max(initial=margin)
    return min(17, max(least, math.ceil(math.log10(largest) - math.log10(margin)) + least // 2))


def describe_network(network: Network) -> str:
    return f"{network.depth} layers, {counted(network.n_parameters, 'parameter')}"
