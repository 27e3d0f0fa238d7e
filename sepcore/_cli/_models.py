"""The model that a command is given."""

from __future__ import annotations

import argparse
import math
from typing import TYPE_CHECKING

import numpy as np

import sepcore
from sepcore._base.text import counted, formula
from sepcore._cli._console import UsageError
from sepcore._model.base import Model, feature_count
from sepcore._model.network import partition_of

if TYPE_CHECKING:
    from collections.abc import Iterator, Sequence

    from sepcore import Network, Partition
    from sepcore._tables.table import Table


def load_rule(path: str) -> Partition | Network:
    """For a command that needs cells."""
    model = sepcore.load(path)
    if isinstance(model, sepcore.Mixture):
        raise ValueError(
            f"{path} holds a mixture, which only `sepcore predict` takes; "
            "give this command the partition or network that it was calibrated from"
        )
    return model


def network_of(model: Partition | Network, arguments: argparse.Namespace) -> Network:
    """A saved network as it is, unless --epsilon or --scale asks for another."""
    epsilon, codes = arguments.epsilon, None
    if isinstance(model, sepcore.Network):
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


def feature_columns(table: Table, model: Model, chosen: list[str] | None, spare: list[int]) -> list[int]:
    """Where the features stand in `table`. The command uses the columns `spare` for something else."""
    from sepcore._tables.features import match_features

    if chosen:
        return table.find(chosen)
    return match_features(table, model.feature_names, feature_count(model), spare)


def describe_shape(partition: Partition) -> str:
    projections = counted(len(partition.shape), "projection")
    cells = counted(partition.labels.size, "cell")
    return f"{' x '.join(map(str, partition.shape))} ({cells} along {projections})"


def describe_cuts(partition: Partition) -> Iterator[tuple[str, str]]:
    """Headings and texts for each projection and its first cuts."""
    for axis, (boundaries, margin) in enumerate(zip(partition.boundaries, partition.margin, strict=True)):
        digits, cuts = digits_for(boundaries, margin), boundaries[1:-1]
        yield f"z{axis + 1}", formula(partition.projections[axis].tolist(), partition.feature_names, 4, 6)
        shown = ", ".join(f"{cut:.{digits}g}" for cut in cuts[:64])
        yield "  cuts", f"{shown}, ... {len(cuts):,} in all" if len(cuts) > 64 else shown or "none"


def digits_for(boundaries: np.ndarray, margin: float) -> int:
    """Enough significant digits that rounding a cut moves it by a small part of the margin."""
    largest = np.abs(boundaries[np.isfinite(boundaries)]).max(initial=margin)
    return min(17, max(6, math.ceil(math.log10(largest) - math.log10(margin)) + 3))


def describe_network(network: Network) -> str:
    return f"{network.depth} layers, {counted(network.n_parameters, 'parameter')}"
