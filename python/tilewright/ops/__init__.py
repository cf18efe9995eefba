"""The operators of CANN ops-nn, on PyTorch tensors. They are not differentiable."""
