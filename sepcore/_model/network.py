"""A constructed network, and the function that builds it."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, Literal, NamedTuple, cast

import numpy as np
from numpy.typing import ArrayLike, DTypeLike, NDArray

from sepcore._base.checks import FloatArray, positive_number
from sepcore._base.once import cached_property
from sepcore._base.pickles import public
from sepcore._kernels.kernel import Kernel
from sepcore._kernels.mode import in_default_mode
from sepcore._kernels.network import Evaluator
from sepcore._model.base import (
    Decision,
    Model,
    Outputs,
    as_model,
    classifier_of,
)
from sepcore._model.certificate import Certificate, Proof, certify, tight_scale
from sepcore._model.codes import Codes
from sepcore._model.dense import Layer, dense_layers
from sepcore._model.partition import Partition
from sepcore._model.theorems import Stage, axis_slabs, count_parameters, output_slabs, theorem1, theorem2
from sepcore._model.windows import compile_network
from sepcore._runner.run import NanPolicy


class Parts(NamedTuple):
    """What a network is made of. `axes` has the Lemma's stage for each axis, and is empty with two layers."""

    codes: Codes
    axes: Sequence[Stage]
    output: Stage

    @property
    def n_outputs(self) -> int:
        return self.output.slabs.n_outputs


@public()
class Network(Model):
    """A 2- or 4-layer sigmoid network. Get one from `build_network` or `load`, not from this class.

    `predict` gives the label whose code is nearest to the output, in max-norm: for one-hot codes, the largest
    output. Ties go to the first class. A row beyond an outer boundary gets the partition's label, as does one
    in the first boundary's margin, where two layers fade to zero. Within the other margins it may differ from
    the partition's `predict`, which is the better classifier there.

    A network is immutable, picklable and comparable with ``==``.

    Attributes
    ----------
    partition : Partition
    classes, feature_names, feature_range, units
        Those of the partition.
    epsilon : float
        The error allowed in each output, on the support.
    codes : ndarray of shape (c, m), or None
        The wanted output for each of ``partition.classes``. None means one-hot.
    scale : float
        The steepness of the output stage's sigmoids.
    depth : int
        2 for one projection, 4 for more.
    n_parameters : int
        As the paper counts them.

    Examples
    --------
    >>> build_network(Partition([1.0], [0, 1, 2, 3], ["A", "B", "C"], margin=0.1))
    Network(depth=2, shape=(3,), n_outputs=3, epsilon=0.5, scale=15.8903, n_parameters=13)
    """

    partition: Partition
    epsilon: float
    codes: FloatArray | None
    scale: float
    depth: int
    n_parameters: int
    _parts: Parts

    def __init__(self, partition: Partition, epsilon: float, parts: Parts) -> None:
        self._set(
            partition=partition,
            classes=partition.classes,
            feature_names=partition.feature_names,
            feature_range=partition.feature_range,
            units=partition.units,
            _n_features=partition.projections.shape[1],
            epsilon=epsilon,
            codes=parts.codes.values,
            scale=parts.output.scale,
            depth=4 if parts.axes else 2,
            n_parameters=count_parameters(partition.shape, partition.projections.shape[1], parts.n_outputs),
            _parts=parts,
        )

    @property
    @in_default_mode
    def layers(self) -> tuple[Layer, ...]:
        """The dense form, built on demand: ``(weight, bias, activation)`` for each layer.

        Each means ``x = activation(x @ weight + bias)``, with ``"sigmoid"`` or ``"identity"``. A form of more
        than 2**27 weights is refused with a ValueError.

        Examples
        --------
        >>> net = build_network(Partition([1.0, 1.0], [0, 1, 2, 3], [0, 1, 0], margin=0.1))
        >>> [(weight.shape, activation) for weight, bias, activation in net.layers]
        [((2, 3), 'sigmoid'), ((3, 2), 'identity')]
        """
        _, axes, output = self._parts
        return dense_layers([axes, [output]] if axes else [[output]])

    def __call__(
        self,
        X: Any,
        *,
        workers: int | None = None,
        out: NDArray[np.floating[Any]] | None = None,
        nan_policy: NanPolicy = "raise",
    ) -> NDArray[np.floating[Any]]:
        """Evaluate the network at every row, margins included. Arguments as for `Partition.assign`.

        Returns
        -------
        ndarray of shape (N, m)
            float32 for float32 or complex64 input, else float64. NaN for a row with NaN or infinity under
            ``nan_policy="propagate"``.

        Examples
        --------
        >>> net = build_network(Partition([1.0], [0, 1, 2], ["A", "B"], margin=0.1), 0.01)
        >>> net([0.5, 1.0, 1.5]).round(3).tolist()
        [[1.0, 0.0], [0.5, 0.5], [0.0, 1.0]]
        """
        return self._run(Network._evaluating, X, workers, out, nan_policy)

    def _evaluating(self, dtype: np.dtype[Any]) -> Kernel:
        evaluator, m = self._evaluator(dtype), self._parts.n_outputs
        return Kernel(
            evaluator.evaluate, dtype, (m,), evaluator.row_work + m, np.array(np.nan, dtype).tobytes()
        )

    @in_default_mode
    def certify(self, dtype: DTypeLike | None = None, max_abs: ArrayLike | None = None) -> Certificate:
        """Prove a bound on the error over the whole support. Nothing is sampled.

        With no arguments the bound is for real arithmetic. With both, it also covers rounding: in our
        kernels, in `layers` run densely in `dtype` with sums in any order, and in the exports.

        Parameters
        ----------
        dtype : "float32" or "float64", optional
        max_abs : float or array_like of shape (d,), optional
            The bound covers inputs with every ``|x_j| ≤ max_abs``.

        Returns
        -------
        Certificate

        Examples
        --------
        >>> net = build_network(Partition([1.0], [0, 1, 2, 3], ["A", "B", "C"], margin=0.1), 1e-9)
        >>> net.certify().holds, net.certify("float64", 3).holds, net.certify("float32", 3).holds
        (True, True, False)
        """
        least_distance = self._parts.codes.least_distance
        return certify(self._proof, self.partition, self.epsilon, least_distance, dtype, max_abs)

    @cached_property
    def _proof(self) -> Proof:
        return Proof(self._parts.axes, self._parts.output)

    @cached_property
    def _evaluators(self) -> dict[np.dtype[Any], Evaluator]:
        return {}

    def _evaluator(self, dtype: np.dtype[Any]) -> Evaluator:
        if dtype not in self._evaluators:
            codes, axes, output = self._parts
            self._evaluators[dtype] = compile_network(self.partition, axes, output, codes.book, dtype)
        return self._evaluators[dtype]

    def _decision(self, dtype: np.dtype[Any]) -> Decision:
        evaluator = self._evaluator(dtype)
        # Between codes, the search for the nearest may have to visit them all.
        work = evaluator.row_work + (0 if self.codes is None else self.codes.size // 16)
        return Decision.of_jobs(evaluator.predict, work, self.classes)

    def _classifier(self) -> Partition:
        return self.partition

    def _outputs(self) -> Outputs:
        return Outputs(
            "output", "outputs", self.classes if self.codes is None else None, self._parts.n_outputs, self
        )

    def _arguments(self) -> dict[str, Any]:
        return {
            "partition": self.partition,
            "epsilon": self.epsilon,
            "codes": self.codes,
            "axis_scales": tuple(stage.scale for stage in self._parts.axes),
            "scale": self.scale,
        }

    def _restore(self, **arguments: Any) -> None:
        self._set(**vars(assemble(**arguments)))

    def __repr__(self) -> str:
        return (
            f"Network(depth={self.depth}, shape={self.partition.shape}, "
            f"n_outputs={self._parts.n_outputs}, epsilon={self.epsilon:.6g}, "
            f"scale={self.scale:.6g}, n_parameters={self.n_parameters})"
        )


def parts_of(net: Network) -> Parts:
    """A function rather than an attribute, so that it adds no public name."""
    return net._parts


def partition_of(model: object, name: str = "model") -> Partition:
    """The partition of a model that has cells. Anything else is refused, as the argument `name`."""
    return cast(Partition, classifier_of(as_model(model, name, ("Partition", "Network"))))


@in_default_mode
def assemble(
    partition: Partition, epsilon: float, codes: ArrayLike | None, axis_scales: Sequence[float], scale: float
) -> Network:
    """Rebuild a network from its saved numbers. Nothing is derived again, so it is the same to the bit."""
    expected = len(partition.shape) if len(partition.shape) > 1 else 0
    if len(axis_scales) != expected:
        raise ValueError(f"axis_scales has {len(axis_scales)} numbers; expected {expected}")
    axes = [
        Stage(axis_slabs(partition, axis), positive_number(value, f"axis_scales[{axis}]"))
        for axis, value in enumerate(axis_scales)
    ]
    checked = Codes(codes, len(partition.classes))
    output = Stage(output_slabs(partition, checked.values), positive_number(scale, "scale"))
    return Network(partition, positive_number(epsilon, "epsilon"), Parts(checked, axes, output))


@in_default_mode
def build_network(
    p: Partition,
    epsilon: float | None = None,
    *,
    codes: ArrayLike | None = None,
    scale: Literal["paper", "tight"] | float = "paper",
) -> Network:
    """Write down a network that is within `epsilon` of each row's code, on the whole support.

    One projection gives two layers (Theorem 1); more give four (Theorem 2). Nothing is trained.

    Parameters
    ----------
    p : Partition
    epsilon : float, optional
        The error allowed in each output. By default half the least max-norm distance between codes, which is
        0.5 for one-hot codes or one class.
    codes : array_like of shape (c, m), optional
        Distinct rows, in the order of ``p.classes``. By default one-hot, which is never stored densely.
    scale : "paper", "tight" or float
        The steepness of the output stage: the paper's formula, the least that is proven to work, or a
        positive number of your own, which need not keep `epsilon`.

    Returns
    -------
    Network

    Examples
    --------
    >>> p = Partition([1.0], [0, 1, 2, 3], ["A", "B", "C"], margin=0.1)
    >>> net = build_network(p, 0.001, codes=[[-1.0], [0.0], [4.0]])
    >>> net([0.2, 2.2]).round(2).tolist()
    [[-1.0], [4.0]]
    """
    as_model(p, "p", ["Partition"])
    checked = Codes(codes, len(p.classes))
    epsilon = positive_number(checked.default_epsilon if epsilon is None else epsilon, "epsilon")
    axes: Sequence[Stage] = ()
    if len(p.shape) == 1:
        output = theorem1(output_slabs(p, checked.values), epsilon)
    else:
        axes, output = theorem2(p, checked.values, epsilon)
    if not isinstance(scale, str):
        output = Stage(output.slabs, positive_number(scale, "scale"))
    elif scale == "tight":
        output = Stage(output.slabs, tight_scale(axes, output, epsilon, checked.least_distance))
    elif scale != "paper":
        raise ValueError(f"scale is {scale!r}; expected 'paper', 'tight' or a positive number")
    return Network(p, epsilon, Parts(checked, axes, output))
