"""Models for other runtimes: ONNX, PyTorch, C headers for firmware, and benchmarks for verifiers.

Each export chooses a precision in which its guarantee is proven, or raises a `ValueError`. A precision that
you name is used even if it is not proven, with a `UserWarning`.
"""

from sepcore.export._c import to_c
from sepcore.export._onnx import to_onnx
from sepcore.export._quantize import quantize
from sepcore.export._torch import to_torch
from sepcore.export._vnnlib import to_vnnlib

__all__ = ["quantize", "to_c", "to_onnx", "to_torch", "to_vnnlib"]
