"""The operators of CANN ops-nn, on PyTorch tensors. They are not differentiable."""

from .swiglu import clipped_swiglu as clipped_swiglu
from .swiglu import clipped_swiglu_grad as clipped_swiglu_grad
