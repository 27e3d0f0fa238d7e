"""PyTorch: a Sequential of Linear and Sigmoid, with nothing of sepcore's inside."""

from __future__ import annotations

import copy
from collections.abc import Mapping
from functools import cache
from typing import Any

from numpy.typing import ArrayLike, DTypeLike

from sepcore._base.extras import require
from sepcore._kernels.mode import in_default_mode
from sepcore._model.network import Network
from sepcore.export._precision import as_network, describe, keeps_epsilon, prove, rounded_layers


@in_default_mode
def to_torch(net: Network, *, dtype: DTypeLike | None = None, max_abs: ArrayLike | None = None) -> Any:
    """Return the network as a trainable ``torch.nn.Sequential``, which can be saved and run without sepcore.

    The module has the attributes ``classes``, ``feature_names``, ``units``, ``codes``, ``epsilon``,
    ``max_abs``, ``error_bound`` and ``holds``, as plain Python values. The last three speak of the weights as
    exported: training, half precision and TF32 void them. Needs the ``torch`` extra.

    To save it, use ``torch.save(module.state_dict(), path)``. What a plain ``torch.load(path)`` returns has
    the same attributes, and ``module.load_state_dict`` restores them with the weights.

    Parameters
    ----------
    net : Network
        Its dense form may have up to 2**27 weights. To train it further, build it with ``scale="tight"``: at
        the paper's scale most units are saturated and pass little gradient.
    dtype, max_abs
        As for `to_onnx`, with the same refusal and warning. The module takes tensors of the type that was
        chosen, which is ``module[0].weight.dtype``.

    Returns
    -------
    torch.nn.Sequential

    Examples
    --------
    >>> import sepcore, torch
    >>> p = sepcore.Partition([1.0], [0, 1, 2], ["A", "B"], margin=0.1)
    >>> module = to_torch(sepcore.build_network(p))
    >>> [module.classes[i] for i in module(torch.tensor([[0.5], [1.5]])).argmax(dim=1)]
    ['A', 'B']
    """
    torch = require("torch", "torch")
    guarantee = prove(as_network(net), dtype, max_abs, keeps_epsilon(net))
    layers, description = rounded_layers(net, guarantee.dtype), describe(net, guarantee)
    module = _sequential_class(tuple(description))()
    for weight, bias, activation in layers:
        # On the meta device no initial weights are drawn, so the user's random stream is left alone.
        linear = torch.nn.Linear(*weight.shape, device="meta")
        linear.weight = torch.nn.Parameter(torch.from_numpy(weight.T.copy()))
        linear.bias = torch.nn.Parameter(torch.from_numpy(bias))
        module.append(linear)
        if activation == "sigmoid":
            module.append(torch.nn.Sigmoid())
    for name, value in description.items():
        setattr(module, name, value)
    return module


@cache
def _sequential_class(attributes: tuple[str, ...]) -> Any:
    """A Sequential whose state dict carries these attributes. Defined late, since PyTorch is an extra."""
    import torch

    def hand_over(source: Any, target: Any) -> None:
        for name in attributes:
            if hasattr(source, name):
                setattr(target, name, copy.deepcopy(getattr(source, name)))

    class Sequential(torch.nn.Sequential):
        # They are attributes of the dict, not entries: a plain Sequential refuses an entry that it lacks.
        def state_dict(self, *arguments: Any, **options: Any) -> Any:
            state = super().state_dict(*arguments, **options)
            if not arguments and options.get("destination") is None:
                hand_over(self, state)
            return state

        def load_state_dict(self, state_dict: Mapping[str, Any], *arguments: Any, **options: Any) -> Any:
            result = super().load_state_dict(state_dict, *arguments, **options)
            hand_over(state_dict, self)
            return result

        def __reduce_ex__(self, protocol: Any) -> Any:
            """Saved whole, it is PyTorch's own Sequential, so that it loads without sepcore."""
            return torch.nn.Sequential, (), self.__getstate__()

        def __deepcopy__(self, memo: dict[int, Any]) -> Any:
            twin = memo[id(self)] = type(self)()
            twin.__setstate__(copy.deepcopy(self.__getstate__(), memo))
            return twin

    return Sequential
