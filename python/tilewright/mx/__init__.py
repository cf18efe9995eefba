"""Tensors in the OCP microscaling formats MXFP8 and MXFP4, and linear layers that multiply straight from them."""

from ._linear import linear
from ._module import Linear
from ._tensor import MXTensor, quantize

__all__ = ["Linear", "MXTensor", "linear", "quantize"]
